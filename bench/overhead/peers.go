//go:build linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// peerSettings lets sandbox-runtime and fence write the workspace and reach no host.
const peerSettings = `{
  "network": {"allowedDomains": [], "deniedDomains": []},
  "filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []}
}`

func (r *rig) peers() ([]*arm, error) {
	settings := r.path("peer-settings.json")
	strace := peer("strace", "install the package strace",
		"strace", "--seccomp-bpf", "-f", "-qq", "-e", "trace=%file,%process,%network", "-o", r.path("strace.log"), "--")
	fence := peer("fence", "install it to compare with it", "fence", "--settings", settings, "--")
	arms := []*arm{bubblewrapArm(), strace, fence}
	for _, a := range arms {
		a.version = []string{a.prefix[0], "--version"}
	}
	return append(arms, r.sandboxRuntime(settings)), r.write(settings, []byte(peerSettings), 0o644)
}

// peer returns an arm whose program is looked for on the caller's PATH.
func peer(name, fix string, prefix ...string) *arm {
	a := &arm{name: name, prefix: prefix}
	path, err := exec.LookPath(prefix[0])
	if err == nil {
		path, err = filepath.Abs(path)
	}
	if err != nil {
		a.missing = fmt.Errorf("%s is not on PATH; %s", prefix[0], fix)
	} else {
		a.prefix[0] = path
	}
	return a
}

// bubblewrapArm has kvitto's namespaces and a root of the same kind.
func bubblewrapArm() *arm {
	prefix := []string{"bwrap", "--unshare-all", "--die-with-parent", "--new-session"}
	for _, dir := range []string{"/usr", "/etc", "/bin", "/sbin", "/lib", "/lib64"} {
		if target, err := os.Readlink(dir); err == nil {
			prefix = append(prefix, "--symlink", target, dir)
		} else {
			prefix = append(prefix, "--ro-bind-try", dir, dir)
		}
	}
	prefix = append(prefix, "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--bind", workspaceMark, workspaceMark)
	a := peer(bubblewrap, "install the package bubblewrap", prefix...)
	a.grant = func(path string) []string { return []string{"--ro-bind", path, path} }
	return a
}

// sandboxRuntime names node outright, since the commands' PATH is the system's alone.
func (r *rig) sandboxRuntime(settings string) *arm {
	const name = "sandbox-runtime"
	script := peer(name, `"make bench SRT=1" installs it under build/`, "srt")
	if _, err := os.Stat(r.srt); err == nil {
		script.prefix[0] = r.srt
	} else if script.missing != nil {
		return script
	}
	a := peer(name, "install Node.js", "node", script.prefix[0], "--settings", settings, "--")
	a.version = []string{a.prefix[0], script.prefix[0], "--version"}
	return a
}
