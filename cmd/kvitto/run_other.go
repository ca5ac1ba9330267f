//go:build !linux

package main

import (
	"io"

	"github.com/spf13/pflag"

	"github.com/kvitto/kvitto/internal/cli"
	"github.com/kvitto/kvitto/receipt"
)

func runVerb() cli.Verb {
	return cli.Verb{
		Name: "run", Args: "COMMAND [ARG...]", Does: "Run a command in a sandbox (Linux only)",
		Failure: cli.ExitFailed,
		Define: func(flags *pflag.FlagSet) cli.Action {
			flags.ParseErrorsAllowlist.UnknownFlags = true
			return func([]string) error {
				return receipt.Errorf("host", "the sandbox needs Linux").WithHint("on this system kvitto only reads records")
			}
		},
	}
}

// freeLeftovers has nothing to free where no run is made.
func freeLeftovers(io.Writer) error { return nil }
