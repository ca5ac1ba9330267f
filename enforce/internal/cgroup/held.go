//go:build linux

package cgroup

import "strings"

// Gauge names one of the kernel's numbers about a cgroup.
type Gauge string

// The gauges.
const (
	MemoryKills  Gauge = "memory_kills"  // processes killed for memory, ever
	ForkRefusals Gauge = "fork_refusals" // ever
	MemoryBytes  Gauge = "memory_bytes"  // now
	Processes    Gauge = "processes"     // now, but for the init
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

// Divide has the memory limit kill one process at a time, and not the whole tree.
func (g *Group) Divide() error {
	if _, v1 := g.v1["memory"]; v1 || g.limits.Memory == 0 {
		return nil
	}
	return limitError("memory", set(g.leaf, "memory.oom.group", 0))
}
