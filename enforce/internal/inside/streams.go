//go:build linux

package inside

import (
	"errors"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// ownStreams puts the sandbox's own /dev/null and terminal where the supervisor left room
// for them. It returns the terminal's master side, or 0.
func ownStreams(streams [3]Stream) (master int, err error) {
	if slices.Contains(streams[:], Null) {
		null, err := unix.Open(os.DevNull, unix.O_RDWR|unix.O_CLOEXEC, 0)
		if err != nil {
			return 0, err
		}
		if err := replace(streams, Null, null); err != nil {
			return 0, err
		}
	}
	if !slices.Contains(streams[:], Terminal) {
		return 0, nil
	}
	const flags = unix.O_RDWR | unix.O_CLOEXEC | unix.O_NOCTTY
	if master, err = unix.Open("/dev/ptmx", flags, 0); err != nil {
		return 0, err
	}
	if err := unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0); err != nil {
		return 0, err
	}
	terminal, err := unix.Open("/dev/pts/0", flags, 0) // the first of a new devpts
	if err != nil {
		return 0, err
	}
	return master, errors.Join(unix.IoctlSetInt(terminal, unix.TIOCSCTTY, 0), replace(streams, Terminal, terminal))
}

// replace moves a descriptor to each standard one of the kind.
func replace(streams [3]Stream, kind Stream, with int) (err error) {
	for fd, stream := range streams {
		if stream == kind {
			err = errors.Join(err, unix.Dup3(with, fd, 0))
		}
	}
	return errors.Join(err, unix.Close(with))
}
