//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"
)

const (
	reportFD = 3
	// enough ends a series early, so that one slow wrapper does not take all the time there is.
	enough = 300 * time.Millisecond
)

// stopwatch runs argv up to count times, and reports the runs, their wall and CPU time in
// nanoseconds, and the peak in bytes.
//
// It is a process apart from the harness because a child's ru_maxrss starts at its parent's.
func stopwatch(count int, argv []string) error {
	syscall.CloseOnExec(reportFD)
	env := os.Environ()
	var runs, cpu, peak int64
	start := time.Now()
	for ; runs < int64(count) && (runs < 2 || time.Since(start) < enough); runs++ {
		usage, err := runOnce(argv, env)
		if err != nil {
			return err
		}
		cpu += usage.Utime.Nano() + usage.Stime.Nano()
		peak = max(peak, usage.Maxrss<<10)
	}
	wall := time.Since(start)
	_, err := fmt.Fprintln(os.NewFile(reportFD, "report"), runs, wall.Nanoseconds(), cpu, peak)
	return err
}

func runOnce(argv, env []string) (usage syscall.Rusage, err error) {
	pid, err := syscall.ForkExec(argv[0], argv, &syscall.ProcAttr{Env: env, Files: []uintptr{0, 1, 2}})
	if err != nil {
		return usage, fmt.Errorf("cannot start %s: %w", argv[0], err)
	}
	var status syscall.WaitStatus
	for err = syscall.EINTR; errors.Is(err, syscall.EINTR); {
		_, err = syscall.Wait4(pid, &status, 0, &usage)
	}
	switch {
	case err != nil || status == 0:
		return usage, err
	case status.Signaled():
		return usage, fmt.Errorf("ended by signal %d", status.Signal())
	}
	return usage, fmt.Errorf("exit code %d", status.ExitStatus())
}
