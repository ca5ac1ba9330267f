//go:build linux

package cgroup

import (
	"strings"

	"github.com/kvitto/kvitto/receipt"
)

// Gauge names one of the kernel's numbers about a cgroup.
type Gauge string

// The gauges.
const (
	MemoryKills  Gauge = "memory_kills"  // processes killed for memory, ever
	ForkRefusals Gauge = "fork_refusals" // ever
	MemoryBytes  Gauge = "memory_bytes"  // now
	Processes    Gauge = "processes"     // now, but for the init
	throttlings  Gauge = "throttlings"   // ever
)

// Read returns a gauge, or nil if it cannot be read.
func (g *Group) Read(gauge Gauge) *uint64 {
	var n uint64
	var err error
	switch gauge {
	case MemoryKills:
		n, err = counter(g.dirOf("memory"), g.pick("memory", "memory.oom_control", "memory.events"), "oom_kill")
	case ForkRefusals:
		n, err = counter(g.dirOf("pids"), "pids.events", "max")
	case throttlings:
		n, err = counter(g.dirOf("cpu"), "cpu.stat", "nr_throttled")
	case MemoryBytes:
		n, err = counter(g.dirOf("memory"), g.pick("memory", "memory.usage_in_bytes", "memory.current"), "")
	case Processes:
		var members string
		members, err = read(g.leaf, "cgroup.procs")
		n = uint64(strings.Count(members, "\n"))
	default:
		return nil
	}
	if err != nil {
		return nil
	}
	return &n
}

// Hit says from the kernel's counters whether a limit has been reached: memory killed a
// process, pids refused one, or cpu held the tree back. It is nil if they cannot be read.
func (g *Group) Hit(key string) *bool {
	n := g.Read(map[string]Gauge{"memory": MemoryKills, "pids": ForkRefusals, "cpu": throttlings}[key])
	if n == nil {
		return nil
	}
	return new(*n > 0)
}

// Usage returns what the kernel has counted. The peak needs the memory controller.
func (g *Group) Usage() (u receipt.Usage) {
	if micros, err := counter(g.leaf, "cpu.stat", "usage_usec"); err == nil {
		u.CPUSeconds = new(float64(micros) / 1e6)
	}
	if peak, err := counter(g.dirOf("memory"), g.pick("memory", "memory.max_usage_in_bytes", "memory.peak"), ""); err == nil {
		u.PeakMemoryBytes = &peak
	}
	return u
}
