//go:build linux

package cgroup

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// carried are the settings with which a cgroup limits all that is under it.
var carried = []string{
	"memory.max", "memory.high", "memory.swap.max", "memory.swap.high", "memory.zswap.max",
	"pids.max", "cpu.max", "cpuset.cpus", "cpuset.mems", "io.max",
}

// carry copies a cgroup's limits to one that has none tighter, and returns those that it had.
func carry(from, to string) (names []string, err error) {
	for _, file := range carried {
		value, err := read(from, file)
		if errors.Is(err, os.ErrNotExist) || err == nil && (value == "" || strings.HasPrefix(value, "max")) {
			continue
		} else if err != nil {
			return nil, err
		}
		if known, _ := read(to, file); !strings.HasPrefix(file, "cpuset.") && file != "io.max" && allowsLess(known, value) {
			continue
		}
		for line := range strings.Lines(value) {
			if err := write(to, file, line); err != nil {
				return nil, err
			}
		}
		names = append(names, file+"="+value)
	}
	return names, nil
}

// carryAll copies the limits of each cgroup from the caller's own up to the leaf's parent.
func (h *host) carryAll(leaf string) (names []string, err error) {
	for dir := h.own; dir != filepath.Dir(leaf); dir = filepath.Dir(dir) {
		if h.foreign {
			if err := checkUnguarded(dir); err != nil {
				return nil, err
			}
		}
		more, err := carry(dir, leaf)
		if err != nil {
			return nil, err
		}
		for _, name := range more {
			file, _, _ := strings.Cut(name, "=")
			names = append(slices.DeleteFunc(names, func(n string) bool { return strings.HasPrefix(n, file+"=") }), name)
		}
	}
	return names, nil
}

// allowsLess reports whether one value of a setting is a smaller amount, or rate, than another.
func allowsLess(value, other string) bool {
	rate := func(text string) (float64, error) {
		amount, period, _ := strings.Cut(text, " ")
		n, err := strconv.ParseFloat(amount, 64)
		per, _ := strconv.ParseFloat(period, 64) // an amount has none
		return n / max(per, 1), err
	}
	a, errA := rate(value)
	b, errB := rate(other)
	return errA == nil && errB == nil && a < b
}
