//go:build !linux

package main

import (
	"io"

	"github.com/spf13/pflag"

	"github.com/kvitto/kvitto/receipt"
)

func runVerb() verb {
	return verb{
		name: "run", args: "COMMAND [ARG...]", does: "Run a command in a sandbox (Linux only)",
		failure: exitFailed,
		define: func(flags *pflag.FlagSet) action {
			flags.ParseErrorsAllowlist.UnknownFlags = true
			return func([]string) error {
				return receipt.Errorf("host", "the sandbox needs Linux").WithHint("on this system kvitto only reads records")
			}
		},
	}
}

// freeLeftovers has nothing to free where no run is made.
func freeLeftovers(io.Writer) error { return nil }
