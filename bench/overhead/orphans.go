//go:build linux

package main

import (
	"bytes"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// adoptOrphans makes the harness the parent of whatever an arm leaves behind. bubblewrap
// exits without waiting for its init, whose account holds the command's CPU time.
func adoptOrphans() error { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

// endOrphans gives the harness's children some time to exit, kills the rest, and returns
// what they used. No process that the harness waits for may be running.
func endOrphans(grace time.Duration) (cpu time.Duration, peak int64) {
	for start := time.Now(); ; {
		var usage unix.Rusage
		pid, err := unix.Wait4(-1, nil, unix.WNOHANG, &usage)
		if err != nil {
			return cpu, peak // there are no children
		}
		if pid > 0 {
			cpu += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
			peak = max(peak, usage.Maxrss<<10)
			continue
		}
		if time.Since(start) >= grace {
			for _, child := range children() {
				_ = unix.Kill(child, unix.SIGKILL) // a child's id is not reused before it is reaped
			}
		}
		time.Sleep(time.Millisecond)
	}
}

func children() (pids []int) {
	self := strconv.Itoa(os.Getpid())
	entries, _ := os.ReadDir("/proc") // kvitto could not have run without it
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat") // it may have gone
		if fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:]); len(fields) > 1 && string(fields[1]) == self {
			pids = append(pids, pid)
		}
	}
	return pids
}
