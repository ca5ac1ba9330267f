//go:build !linux

package main

import "github.com/kvitto/kvitto/internal/cli"

func allowVerb() cli.Verb {
	v := runVerb()
	v.Name, v.Args, v.Does = "allow", "RUN HOST[:PORT]...", "Let a run reach more hosts (Linux only)"
	return v
}
