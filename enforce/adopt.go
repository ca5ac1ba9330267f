//go:build linux

package enforce

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/kvitto/kvitto/enforce/internal/cgroup"
	"github.com/kvitto/kvitto/enforce/internal/filter"
	"github.com/kvitto/kvitto/profiles"
)

// Adopted is a cgroup that root has made for another user's sandbox, and that the user can
// neither write nor use to get past a limit.
type Adopted interface {
	Cgroup
	// FD returns its v2 directory, which stays open until Remove.
	FD() int
}

// Adopt makes the cgroups of run id, moves a sandbox's newly started init there, and returns them.
// alive must fail once pid is no longer that process's.
func Adopt(id string, limits profiles.Limits, pid int, alive func() error) (Adopted, error) {
	group, err := cgroup.Adopt(id, limits, pid, alive)
	if err != nil {
		return nil, err
	}
	return group, nil
}

// Filter returns the instructions of the seccomp filter that every command starts under.
func Filter() []byte {
	code := filter.Native()
	return unsafe.Slice((*byte)(unsafe.Pointer(&code[0])), len(code)*unix.SizeofSockFilter)
}
