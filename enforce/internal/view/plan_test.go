//go:build linux

package view

import "testing"

func TestWhatMayNeverBeGranted(t *testing.T) {
	p := &planner{View: &View{Home: "/srv/me"}}
	for _, path := range []string{"/", "/home", "/srv/me", "/proc/1", "/dev/shm", "/sys", "/sys/fs/bpf", "/sys/kernel/debug", "/run", "/run/user", "/run/user/1000", "/run/kvitto/x"} {
		if reason, _ := p.forbidden(path, false); reason == "" {
			t.Errorf("%s can be granted", path)
		}
	}
	for path, writable := range map[string]bool{"/srv/me/app": true, "/dev/shm/mine": true, "/run/user/1000/app": true, "/sys/class/drm": false} {
		if reason, _ := p.forbidden(path, false); reason != "" {
			t.Errorf("%s cannot be read: %s", path, reason)
		}
		if reason, _ := p.forbidden(path, true); (reason == "") != writable {
			t.Errorf("%s for writing: %q", path, reason)
		}
	}
}
