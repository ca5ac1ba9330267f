//go:build linux

package rig

import (
	"os"
	"path/filepath"

	"github.com/moby/sys/mountinfo"
)

// Cgroup returns the directory of a started run's cgroup v2 leaf.
func (r *Run) Cgroup() string {
	r.Helper()
	mounts, err := mountinfo.GetMounts(mountinfo.FSTypeFilter("cgroup2"))
	r.Must(err)
	rel, err := filepath.Rel(mounts[0].Root, r.Receipt.Applied.Cgroup.Path)
	r.Must(err)
	return filepath.Join(mounts[0].Mountpoint, rel)
}

// Leftovers returns the cgroups, in any hierarchy, and the leases of the runs with these ids.
func (h *Host) Leftovers(ids ...string) (found []string) {
	names := map[string]bool{}
	for _, id := range ids {
		names["kvitto-"+id] = true
	}
	for _, top := range []string{"/sys/fs/cgroup", "/run/kvitto"} {
		_ = filepath.WalkDir(top, func(path string, entry os.DirEntry, err error) error {
			if err == nil && names[entry.Name()] { // other runs' cgroups come and go
				found = append(found, path)
			}
			return nil
		})
	}
	return found
}
