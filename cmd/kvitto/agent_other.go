//go:build !linux

package main

func agentVerb() verb {
	v := runVerb()
	v.name, v.args, v.does = "agent", "NAME [-- ARG...]", "Run a coding agent in a sandbox (Linux only)"
	return v
}
