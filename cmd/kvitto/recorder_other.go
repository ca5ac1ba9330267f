//go:build !linux

package main

import "github.com/kvitto/kvitto/internal/cli"

func recorderVerb() cli.Verb {
	v := runVerb()
	v.Name, v.Args, v.Does = "recorder", "[flags]", "Observe and sign other users' runs (Linux only)"
	return v
}

func setupVerb() cli.Verb {
	v := runVerb()
	v.Name, v.Args, v.Does = "setup", "[flags]", "Let every user run at full strength, without sudo (Linux only)"
	return v
}
