//go:build !linux

package main

import "errors"

// drainInBackground follows a run, and runs are on Linux.
func drainInBackground() error { return errors.ErrUnsupported }
