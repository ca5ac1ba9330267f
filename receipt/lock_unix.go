//go:build unix

package receipt

import (
	"errors"
	"os"
	"syscall"
)

// lock marks the journal as being written, until it is closed or its writer dies.
func lock(journal *os.File) error {
	return syscall.Flock(int(journal.Fd()), syscall.LOCK_EX)
}

// isLocked reports whether a writer holds the journal. If none does, the caller keeps a
// shared lock until it closes the file.
func isLocked(journal *os.File) (bool, error) {
	err := syscall.Flock(int(journal.Fd()), syscall.LOCK_SH|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return true, nil
	}
	return false, err
}

func unlock(f *os.File) error { return syscall.Flock(int(f.Fd()), syscall.LOCK_UN) }
