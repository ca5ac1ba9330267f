//go:build !linux

package main

import "github.com/kvitto/kvitto/internal/cli"

func agentVerb() cli.Verb {
	v := runVerb()
	v.Name, v.Args, v.Does = "agent", "NAME [-- ARG...]", "Run a coding agent in a sandbox (Linux only)"
	return v
}
