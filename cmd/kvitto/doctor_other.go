//go:build !linux

package main

import "github.com/kvitto/kvitto/internal/cli"

func doctorVerb() cli.Verb {
	v := runVerb()
	v.Name, v.Args, v.Does = "doctor", "[--json]", "Try what this host can enforce and observe (Linux only)"
	return v
}
