//go:build !linux

package main

import "github.com/kvitto/kvitto/internal/cli"

func imageVerbs() []cli.Verb { return nil }
