//go:build linux

package inside

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/kvitto/kvitto/enforce/internal/filter"
	"github.com/kvitto/kvitto/receipt"
)

// confine turns the calling thread into what the command will inherit, and tests it.
func (p *process) confine(ready *Ready) (err error) {
	if err := p.joinCgroups(); err != nil {
		return receipt.Errorf("cgroup", "cannot enter the run's cgroups: %w", err).WithHint(hintContainer)
	}
	before, err := threadStatus()
	if err == nil {
		err = dropPrivileges()
	}
	if err != nil {
		return receipt.Errorf("privileges", "cannot drop privileges: %w", err).WithHint(hintContainer)
	}
	if ready.LandlockABI, err = p.raiseLandlock(); err != nil {
		return receipt.Errorf("landlock", "cannot apply Landlock: %w", err).
			WithHint(`use Linux 6.1 or later with "landlock" in /sys/kernel/security/lsm; ` + hintContainer)
	}
	if ready.Seccomp, err = raiseSeccomp(before["Seccomp_filters"]); err != nil {
		return receipt.Errorf("seccomp", "cannot apply the seccomp filter: %w", err).
			WithHint("use a kernel built with CONFIG_SECCOMP_FILTER; " + hintContainer)
	}
	if err := unix.Chdir(p.spec.Dir); err != nil {
		return receipt.Errorf("workspace", "the command cannot enter %s: %w", p.spec.Dir, err).
			WithHint("it has no capabilities, even as root; run kvitto through sudo as the directory's owner")
	}
	return nil
}

// joinCgroups moves this thread alone, which is a hundred times faster than moving a
// process, and then hides the cgroups' place on the host.
func (p *process) joinCgroups() error {
	for i := range p.spec.TasksFiles {
		if _, err := unix.Write(ControlFD+1+i, []byte("0")); err != nil {
			return err
		}
	}
	if p.spec.TasksFiles == 0 {
		return nil
	}
	return unix.Unshare(unix.CLONE_NEWCGROUP)
}

func dropPrivileges() error {
	// The bounding set ends where the kernel says EINVAL.
	for capability := uintptr(0); capability < 64; capability++ {
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); errors.Is(err, unix.EINVAL) {
			break
		} else if err != nil {
			return err
		}
	}
	var none [2]unix.CapUserData
	if err := errors.Join(unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]),
		unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)); err != nil {
		return err
	}
	status, err := threadStatus()
	if err != nil || status["NoNewPrivs"] != "1" {
		return notInEffect(err)
	}
	for _, set := range []string{"CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb"} {
		if status[set] != "0000000000000000" {
			return notInEffect(nil)
		}
	}
	return nil
}

// threadStatus reads the calling thread's status by its own id, since /proc/1/task may be
// masked.
func threadStatus() (map[string]string, error) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", unix.Gettid()))
	status := make(map[string]string, 64)
	for line := range strings.Lines(string(text)) {
		key, value, _ := strings.Cut(line, ":")
		status[key] = strings.TrimSpace(value)
	}
	return status, err
}

// raiseSeccomp installs the filter and returns its digest. filters is how many the thread
// had before.
func raiseSeccomp(filters string) (string, error) {
	code := filter.Native()
	program := unix.SockFprog{Len: uint16(len(code)), Filter: &code[0]}
	if _, _, errno := unix.RawSyscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return "", errno
	}
	// Without the filter, the kernel's answer is that there is no such process.
	_, _, probe := unix.RawSyscall(unix.SYS_PTRACE, unix.PTRACE_CONT, 0, 0)
	if status, err := threadStatus(); err != nil || status["Seccomp_filters"] == filters || probe != unix.EPERM {
		return "", notInEffect(err)
	}
	digest := sha256.Sum256(unsafe.Slice((*byte)(unsafe.Pointer(&code[0])), len(code)*unix.SizeofSockFilter))
	return hex.EncodeToString(digest[:]), nil
}
