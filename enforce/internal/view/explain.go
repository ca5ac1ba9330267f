//go:build linux

package view

import (
	"path/filepath"
	"slices"

	"github.com/kvitto/kvitto/receipt"
)

// The rules that an event's Denied can name.
const (
	NotGranted = "fs.not_granted" // the host has the path, and no grant shows it
	ReadOnly   = "fs.read_only"
	Protected  = "fs.protected" // kvitto's own record, state, key or program
)

// Rule returns the rule that explains a failed call on a path, or "". onHost says whether
// the user might find a path outside.
func (v *View) Rule(e *receipt.Event, path string, onHost func(string) bool) string {
	if !filepath.IsAbs(path) {
		return ""
	}
	path, at := v.follow(path)
	writes := e.Class == receipt.FSWrite
	switch e.Error {
	case "ENOENT":
		if at.Kind != Skeleton && at.Kind != Storage || at.Path == path {
			return ""
		}
		// To make a file fails like this only if its directory is missing.
		makes := e.Op == "mkdir" || slices.Contains(e.Flags, "create")
		if onHost(path) || makes && onHost(filepath.Dir(path)) {
			return NotGranted
		}
	case "EROFS", "EACCES", "EBUSY":
		switch {
		case at.Kind == Mask, at.Guard && at.Path == path && writes && (e.Error == "EBUSY" || !at.Writable):
			return Protected
		case !writes || e.Error == "EBUSY":
		case at.Kind == Skeleton:
			return NotGranted
		case at.Kind == Text || at.Kind == Bind && !at.Writable, e.Error == "EROFS" && at.Kind != Bind:
			return ReadOnly
		}
	}
	return ""
}
