//go:build !linux

package state

import "os"

// RemoveTree is [os.RemoveAll] where no command has made a tree.
func RemoveTree(path string) error { return os.RemoveAll(path) }
