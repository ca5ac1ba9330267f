//go:build linux

// Package review tests --review, diff and apply on the running kernel.
package review

import (
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/kvitto/kvitto/test/internal/rig"
)

var seeds = flag.Int("seeds", 6, "how many sequences of random edits to try in each mode")

func TestMain(m *testing.M) { rig.Main(m) }

// everyMode is for what depends on who mounts the overlay, or on the observer.
func everyMode(t *testing.T, f func(*rig.Host)) {
	for _, mode := range []rig.Mode{rig.Root, rig.Sudo, rig.Unprivileged, rig.Recorded} {
		t.Run(string(mode), func(t *testing.T) { f(rig.As(t, mode)) })
	}
}

// bothMounts is for what depends only on the first.
func bothMounts(t *testing.T, f func(*rig.Host)) {
	for _, mode := range []rig.Mode{rig.Sudo, rig.Unprivileged} {
		t.Run(string(mode), func(t *testing.T) { f(rig.As(t, mode)) })
	}
}

func privileged(h *rig.Host) bool { return h.Mode == rig.Root || h.Mode == rig.Sudo }

// memoryHoldsLayers reports whether tmpfs has the attributes that the mode's overlay needs.
func memoryHoldsLayers(h *rig.Host) bool {
	fd, err := unix.MemfdCreate("probe", 0)
	h.Must(err)
	defer unix.Close(fd)
	return privileged(h) || unix.Fsetxattr(fd, "user.probe", nil, 0) == nil
}

// tree describes all that is in a directory.
type tree map[string]string

func readTree(h *rig.Host, dir string) tree {
	h.Helper()
	all := tree{}
	h.Must(filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		content, _ := os.Readlink(path)
		if info.Mode().IsRegular() {
			content = fmt.Sprintf("%.8x", sha256.Sum256([]byte(h.Read(path))))
		}
		all["."+path[len(dir):]] = fmt.Sprint(info.Mode(), " ", info.Sys().(*syscall.Stat_t).Uid, " ", content)
		return nil
	}))
	return all
}

// asGitSeesIt leaves out directories, and all of a mode but the type and the owner's x.
func (t tree) asGitSeesIt() tree {
	seen := tree{}
	for path, facts := range t {
		if facts[0] != 'd' {
			seen[path] = facts[:1] + facts[3:4] + facts[10:]
		}
	}
	return seen
}

func (t tree) mustEqual(h *rig.Host, what string, want tree) {
	h.Helper()
	both := maps.Clone(t)
	maps.Copy(both, want)
	for _, path := range slices.Sorted(maps.Keys(both)) {
		if t[path] != want[path] {
			h.Errorf("%s: %q is %q, want %q", what, path, t[path], want[path])
		}
	}
	if h.Failed() {
		h.FailNow()
	}
}

// outside runs a program as the user, with no sandbox.
func outside(h *rig.Host, dir string, argv ...string) string {
	h.Helper()
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = dir, h.Env
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(h.UID), Gid: uint32(h.UID)}}
	out, err := cmd.CombinedOutput()
	if err != nil {
		h.Fatalf("%q: %v\n%s", argv, err, out)
	}
	return string(out)
}

func sh(h *rig.Host, script string) string {
	h.Helper()
	return outside(h, h.Workspace, "sh", "-ec", script)
}

// reviewed runs a script under review, and requires that it left the workspace alone.
func reviewed(h *rig.Host, script string, flags ...string) *rig.Run {
	h.Helper()
	before := readTree(h, h.Workspace)
	r := h.Sh("set -e; "+script, append(flags, "--review")...).OK()
	readTree(h, h.Workspace).mustEqual(h, "the workspace after the run", before)
	return r
}

// verb requires an exit code, and each of the texts in the output.
func verb(h *rig.Host, code int, args string, texts ...string) string {
	h.Helper()
	out, got := h.Verb(strings.Fields(args)...)
	if got != code || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(out, text) }) {
		h.Fatalf("kvitto %s exits with %d, want %d and %q in:\n%.4000s", args, got, code, texts, out)
	}
	return out
}

// refused is verb for an apply that must change nothing.
func refused(h *rig.Host, code int, args string, texts ...string) {
	h.Helper()
	before := readTree(h, h.Dir+"/ws")
	verb(h, code, args, append(texts, "\nhint: ")...)
	readTree(h, h.Dir+"/ws").mustEqual(h, "the workspace after a refusal", before)
}

func layerOf(r *rig.Run) string { return r.State + "/reviews/" + r.Receipt.ID }

func mustHold(h *rig.Host, path, content string) {
	h.Helper()
	got, err := os.ReadFile(h.Path(path))
	if string(got) != content || errors.Is(err, fs.ErrNotExist) {
		h.Errorf("%s holds %.100q (%v), want %q", path, got, err, content)
	}
}
