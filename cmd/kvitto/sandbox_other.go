//go:build !linux

package main

import (
	"github.com/kvitto/kvitto/internal/cli"
	"github.com/kvitto/kvitto/internal/state"
)

func sandboxVerb() cli.Verb {
	v := runVerb()
	v.Name, v.Args, v.Does, v.Failure = "sandbox", "VERB", "Keep a sandbox for many commands (Linux only)", 0
	return v
}

func snapshotIDs() []string { return nil }

func sandboxIDs() []string { return nil }

func sweepSandboxes(state.Dirs) error { return nil }
