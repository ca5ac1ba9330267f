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
	for _, pid := range list("/proc") {
		if pid != 1 {
			all[pid] = stateOf("/proc/"+strconv.Itoa(pid)) == 'T'
		}
	}
	return all
}

// stateOf returns the letter of a process or thread, by its directory, or 0 if it has gone.
func stateOf(dir string) byte {
	stat, _ := os.ReadFile(dir + "/stat")
	// The state follows the name, which may hold anything.
	if rest := stat[bytes.LastIndexByte(stat, ')')+1:]; len(rest) >= 2 {
		return rest[1]
	}
	return 0
}
