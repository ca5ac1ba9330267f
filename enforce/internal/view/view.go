//go:build linux

// Package view plans what of the host's filesystem exists in a sandbox, and later says
// which part of that plan explains a failed call.
//
// It only looks at the host, with the rights of the calling thread. It mounts nothing.
package view

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
)

// Kind is what stands at a path in the sandbox.
type Kind int

// The kinds.
const (
	Skeleton Kind = iota // the read-only root, which holds the rest
	Bind                 // the host's file or tree of the same path
	Device               // the host's device node of the same path
	Storage              // a private, writable, empty directory
	Mask                 // something empty and unreadable, over what must not be seen
	Symlink
	Text // a read-only file of kvitto's making
	Proc
	Terminals
)

// Entry is one mount, link or file.
type Entry struct {
	Kind     Kind
	Path     string
	Dir      bool
	Writable bool
	// Content is a Symlink's target or a Text's text.
	Content string
	// Guard marks what is there to protect kvitto's own files, and grants nothing new.
	Guard bool
}

// View is a plan. Every path in it is absolute and leads through no symbolic link.
type View struct {
	Workspace string
	Home      string

	entries map[string]Entry
}

// Entries returns the plan in the order in which it must be built: parents first.
func (v *View) Entries() []Entry {
	all := make([]Entry, 0, len(v.entries))
	for _, e := range v.entries {
		all = append(all, e)
	}
	slices.SortFunc(all, func(a, b Entry) int { return cmp.Compare(a.Path, b.Path) })
	return all
}

// at returns the entry that decides what is at the clean path.
func (v *View) at(path string) Entry {
	for ; path != ""; path = path[:max(strings.LastIndexByte(path, '/'), 0)] {
		if e, ok := v.entries[path]; ok {
			return e
		}
	}
	return Entry{Kind: Skeleton, Path: "/", Dir: true}
}

// follow resolves the plan's own links in a path, such as /bin/sh to /usr/bin/sh.
func (v *View) follow(path string) (string, Entry) {
	path = filepath.Clean(path)
	for range mostLinks {
		e := v.at(path)
		if e.Kind != Symlink {
			return path, e
		}
		target := e.Content
		if !filepath.IsAbs(target) {
			target = filepath.Join(filepath.Dir(e.Path), target)
		}
		path = filepath.Join(target, path[len(e.Path):])
	}
	return path, Entry{Kind: Skeleton}
}

// Shows reports whether the host's path, if it exists, is there inside.
func (v *View) Shows(path string) bool {
	_, e := v.follow(path)
	return e.Kind == Bind
}

// within reports whether path is dir or lies under it.
func within(path, dir string) bool {
	rest, ok := strings.CutPrefix(path, dir)
	return ok && (rest == "" || rest[0] == '/' || dir == "/")
}

// Follow returns where the plan's own links lead a path.
func (v *View) Follow(path string) string {
	path, _ = v.follow(path)
	return path
}
