//go:build !linux

package main

func allowVerb() verb {
	v := runVerb()
	v.name, v.args, v.does = "allow", "RUN HOST[:PORT]...", "Let a run reach more hosts (Linux only)"
	return v
}
