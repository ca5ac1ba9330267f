//go:build linux

package inside

import (
	"bytes"
	"os"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

// hold stands in for a cgroup's freezer, with SIGSTOP.
type hold struct {
	mu      sync.Mutex
	held    bool
	stopped map[int]bool // those that were so already, and stay so
}

func (h *hold) set(held bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.held = held; held {
		h.stopped = processes()
		_ = unix.Kill(-1, unix.SIGSTOP) // there may be none left
		return
	}
	// One that was forking as the signal came has a child that is new, and stopped too.
	for pid := range processes() {
		if !h.stopped[pid] {
			_ = unix.Kill(pid, unix.SIGCONT)
		}
	}
}

// caused reports whether a stop of the command's may be the hold's doing, or is over.
func (h *hold) caused(command int) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	var info unix.Siginfo
	return h.held || unix.Waitid(unix.P_PID, command, &info, unix.WCONTINUED|unix.WNOHANG, nil) == nil && info.Signo != 0
}

// processes says of each process but the init whether it is stopped.
func processes() map[int]bool {
	all := map[int]bool{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil && pid != 1 {
			stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat")
			// The state follows the name, which may hold anything.
			all[pid] = bytes.HasPrefix(stat[bytes.LastIndexByte(stat, ')')+1:], []byte(" T"))
		}
	}
	return all
}
