package caller

import (
	"errors"
	"fmt"
	"runtime"

	"golang.org/x/sys/unix"
)

// unchanged is -1 as an id.
const unchanged = ^uintptr(0)

// Do calls f on a thread that has the user's rights and no capabilities. Goroutines that
// f starts have the process's rights, and so need a Do of their own.
func (u *User) Do(f func() error) (err error) {
	if !u.Sudo {
		return f()
	}
	runtime.LockOSThread()
	if unix.Geteuid() == u.UID {
		defer runtime.UnlockOSThread()
		return f()
	}
	gid := unix.Getegid()
	groups, err := unix.Getgroups()
	if err != nil {
		runtime.UnlockOSThread()
		return err
	}
	defer func() {
		back := errors.Join(setThreadID(unix.SYS_SETRESUID, 0), setThreadID(unix.SYS_SETRESGID, gid), unix.Setgroups(groups))
		if back != nil {
			// The thread stays locked, so it ends with this goroutine.
			err = errors.Join(err, fmt.Errorf("cannot take root's rights back: %w", back))
			return
		}
		runtime.UnlockOSThread()
	}()
	if err := errors.Join(unix.Setgroups(u.Groups), setThreadID(unix.SYS_SETRESGID, u.GID), setThreadID(unix.SYS_SETRESUID, u.UID)); err != nil {
		return fmt.Errorf("cannot act as user %d: %w", u.UID, err)
	}
	return f()
}

func ownedBy(path string, uid int) bool {
	var stat unix.Stat_t
	return unix.Stat(path, &stat) == nil && int(stat.Uid) == uid
}

// setThreadID sets the effective id of this thread alone, as unix.Setgroups does for the
// groups. The kernel clears the effective capabilities when the uid leaves 0.
func setThreadID(call uintptr, id int) error {
	if _, _, errno := unix.RawSyscall(call, unchanged, uintptr(id), unchanged); errno != 0 {
		return errno
	}
	return nil
}
