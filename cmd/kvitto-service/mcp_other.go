//go:build !linux

package main

import "github.com/kvitto/kvitto/internal/cli"

func mcpVerbs() []cli.Verb { return nil }
