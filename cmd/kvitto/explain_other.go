//go:build !linux

package main

func explainVerb() verb {
	v := runVerb()
	v.name, v.args, v.does, v.failure = "explain", "[PATH] [flags]", "Show the policy that a run would get (Linux only)", 0
	return v
}
