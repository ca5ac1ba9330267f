package state

import (
	"errors"
	"io/fs"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// RemoveTree removes what a command has made: directories of any mode, nested more deeply than
// a process has descriptors. It follows no link.
func RemoveTree(path string) error {
	top, err := openToEmpty(unix.AT_FDCWD, path)
	if errors.Is(err, unix.ENOTDIR) {
		return os.Remove(path)
	} else if err == nil {
		err = errors.Join(flatten(top), top.Close())
	}
	if err == nil {
		err = unix.Rmdir(path)
	}
	if err == nil || errors.Is(err, fs.ErrNotExist) { // another sweep may be at it too
		return nil
	}
	return &fs.PathError{Op: "remove", Path: path, Err: err}
}

// flatten empties top. Instead of descending, it moves each directory that it meets up into top.
func flatten(top *os.File) error {
	queue, err := top.Readdirnames(0)
	for moved, prefix := 0, NewID(time.Now()); err == nil && len(queue) > 0; queue = queue[1:] {
		if err = remove(top, queue[0]); !errors.Is(err, unix.ENOTEMPTY) {
			continue
		}
		var dir *os.File
		if dir, err = openToEmpty(int(top.Fd()), queue[0]); err != nil {
			break
		}
		var names []string
		for names, err = dir.Readdirnames(0); err == nil && len(names) > 0; names = names[1:] {
			if err = remove(dir, names[0]); errors.Is(err, unix.ENOTEMPTY) {
				moved++
				name := prefix + strconv.Itoa(moved)
				queue = append(queue, name)
				err = errors.Join(unlock(int(dir.Fd()), names[0]), unix.Renameat(int(dir.Fd()), names[0], int(top.Fd()), name))
			}
		}
		if err = errors.Join(err, dir.Close()); err == nil {
			err = unix.Unlinkat(int(top.Fd()), queue[0], unix.AT_REMOVEDIR)
		}
	}
	return err
}

// remove takes a file or an empty directory. Unlike a move, that needs no right to it, and a
// review's layer can hold another user's.
func remove(dir *os.File, name string) error {
	err := unix.Unlinkat(int(dir.Fd()), name, 0)
	if errors.Is(err, unix.EISDIR) {
		err = unix.Unlinkat(int(dir.Fd()), name, unix.AT_REMOVEDIR)
	}
	if errors.Is(err, unix.EEXIST) { // as some filesystems say
		return unix.ENOTEMPTY
	}
	return err
}

// unlock gives the owner every right to a directory.
func unlock(parent int, name string) error {
	fd, err := unix.Openat(parent, name, unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	// If this fails, what comes next says whether it matters.
	_ = unix.Chmod("/proc/self/fd/"+strconv.Itoa(fd), 0o700)
	return unix.Close(fd)
}

func openToEmpty(parent int, name string) (*os.File, error) {
	if err := unlock(parent, name); err != nil {
		return nil, err
	}
	fd, err := unix.Openat(parent, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}
