//go:build linux

package main

import (
	"os"
	"runtime"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/kvitto/kvitto/bench/internal/results"
)

// describeHost says "unknown" for what it cannot find out.
func describeHost(dir string) results.Host {
	h := results.Host{CPU: "unknown CPU", Cores: runtime.NumCPU(), Kernel: "unknown", Arch: runtime.GOARCH, Filesystem: "unknown file system"}
	var name unix.Utsname
	if unix.Uname(&name) == nil {
		h.Kernel = unix.ByteSliceToString(name.Release[:])
	}
	info, _ := os.ReadFile("/proc/cpuinfo")
	for line := range strings.Lines(string(info)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == "model name" {
			h.CPU = strings.TrimSpace(value)
		}
	}
	mounts, _ := mountinfo.GetMounts(mountinfo.ParentsFilter(dir))
	deepest := 0
	for _, mount := range mounts {
		if len(mount.Mountpoint) >= deepest {
			deepest, h.Filesystem = len(mount.Mountpoint), mount.FSType
		}
	}
	return h
}
