//go:build !linux

package main

import "github.com/kvitto/kvitto/internal/cli"

func diffVerb() cli.Verb {
	v := runVerb()
	v.Name, v.Args, v.Does, v.Failure = "diff", "RUN [PATH...]", "Show what a run changed under --review (Linux only)", 0
	return v
}

func applyVerb() cli.Verb {
	v := runVerb()
	v.Name, v.Args, v.Does, v.Failure = "apply", "RUN [PATH...]", "Make a reviewed run's changes in the workspace (Linux only)", 0
	return v
}
