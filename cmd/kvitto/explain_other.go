//go:build !linux

package main

import "github.com/kvitto/kvitto/internal/cli"

func explainVerb() cli.Verb {
	v := runVerb()
	v.Name, v.Args, v.Does, v.Failure = "explain", "[PATH] [flags]", "Show the policy that a run would get (Linux only)", 0
	return v
}
