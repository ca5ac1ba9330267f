//go:build !linux

package main

import "github.com/kvitto/kvitto/internal/cli"

func mcpVerb() cli.Verb {
	v := runVerb()
	v.Name, v.Args, v.Does = "mcp", "", "Give an agent sandboxes as MCP tools (Linux only)"
	return v
}
