//go:build linux

package copier

import (
	"fmt"
	"io"

	"golang.org/x/sys/unix"
)

// checkRoom refuses to overwrite a file with more than its disk can take. What cannot be told is
// left to the write.
//
// Writing beside the file and renaming would hold against other writers too. But it takes room for
// both, parts hard links, and journals writes to a path that nobody named and no gate allows.
func (p place) checkRoom(size uint64) error {
	const block = 512 // as statx counts
	old, unknown := p.look()
	if unknown == nil && kind(old) == unix.S_IFREG && old.Size > 0 && size > old.Blocks*block && p.lacks(size-old.Blocks*block) {
		return p.fail("write", fmt.Errorf("%w for %d bytes; the file is unchanged", unix.ENOSPC, size))
	}
	return nil
}

// lacks reports whether the file's disk is known to have fewer free bytes than these.
func (p place) lacks(bytes uint64) bool {
	fd, _, err := p.openAs(unix.S_IFREG, unix.O_PATH, 0)
	if err != nil {
		return false
	}
	defer p.close(fd)
	disk, err := p.statfs(fd)
	return err == nil && disk.Blocks > 0 && bytes > disk.Bavail*uint64(disk.Frsize) // one without a size has no blocks
}

// lengthOf returns how much is left to read, or 0 if only reading can tell.
func lengthOf(r io.Reader) uint64 {
	switch r := r.(type) {
	case interface{ Len() int }:
		return uint64(max(r.Len(), 0))
	case io.Seeker:
		at, err := r.Seek(0, io.SeekCurrent)
		if err != nil {
			return 0
		}
		end, err := r.Seek(0, io.SeekEnd)
		if _, back := r.Seek(at, io.SeekStart); err == nil && back == nil {
			return uint64(max(end-at, 0))
		}
	}
	return 0
}
