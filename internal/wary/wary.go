// Package wary opens files in a directory that a hostile command has written to.
package wary

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
)

// ErrType is returned for a name that is, or has become, another type of file than was asked for.
var ErrType = errors.New("it is not the type of file that was expected")

// Open opens a regular file under root and returns its size.
func Open(root *os.Root, name string) (*os.File, int64, error) { return open(root, name, 0) }

// OpenDir opens a directory under root.
func OpenDir(root *os.Root, name string) (*os.File, error) {
	f, _, err := open(root, name, fs.ModeDir)
	return f, err
}

// open never leaves root, follows no link in the last place, and does not wait for a pipe.
func open(root *os.Root, name string, want fs.FileMode) (*os.File, int64, error) {
	seen, err := root.Lstat(name)
	if err != nil {
		return nil, 0, err
	}
	if seen.Mode().Type() == want {
		f, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
		if err != nil {
			return nil, 0, err
		}
		if opened, err := f.Stat(); err == nil && os.SameFile(seen, opened) && opened.Mode().Type() == want {
			return f, opened.Size(), nil
		}
		f.Close()
	}
	return nil, 0, &fs.PathError{Op: "open", Path: name, Err: ErrType}
}
