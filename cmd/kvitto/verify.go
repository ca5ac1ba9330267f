package main

import (
	"crypto/ecdsa"
	"os"

	"github.com/spf13/pflag"

	"github.com/kvitto/kvitto/internal/audit"
	"github.com/kvitto/kvitto/internal/state"
	"github.com/kvitto/kvitto/receipt"
)

func verifyVerb() verb {
	return verb{
		name: "verify", args: "RUN... [flags]", does: "Check that records are as a trusted key signed them",
		details: aboutRun + "\nIt may also be a proof from \"kvitto export --event\".\n\n" +
			"The answers are verified, tampered, untrusted, incomplete (exit code 1) and unreadable (2).\n" +
			"A verified record may still have gaps: \"kvitto gate\" decides whether it is good enough.",
		examples: []string{"kvitto verify last", "kvitto verify --key ci.pub --unbroken records/*.zip"},
		define: func(flags *pflag.FlagSet) action {
			sources := trustFlag(flags)
			unbroken := flags.Bool("unbroken", false, "fail if a receipt is missing between those of one key")
			asJSON := flags.Bool("json", false, "print JSON")
			return func(runs []string) error {
				return withTrust(runs, *sources, func(dirs state.Dirs, trusted []*ecdsa.PublicKey) error {
					var report audit.Report
					for _, run := range runs {
						report.Records = append(report.Records, audit.Verify(run, dirs.Find, trusted))
					}
					report.Chains = audit.Chains(report.Records)
					if *asJSON {
						return exitWith(report.ExitCode(*unbroken), printJSON(report))
					}
					return exitWith(report.ExitCode(*unbroken), report.Text(os.Stdout))
				})
			}
		},
	}
}

// trustFlag declares --key for a verb that checks signatures.
func trustFlag(flags *pflag.FlagSet) *[]string {
	return flags.StringArray("key", nil, "trust the public key in `PUB` (a file, env:NAME or fd:N) instead of your own; repeatable")
}

// withTrust is withState for a verb that checks the signatures of one or more runs.
func withTrust(runs, sources []string, f func(state.Dirs, []*ecdsa.PublicKey) error) error {
	if len(runs) == 0 {
		return receipt.Errorf("usage", "name at least one run").WithHint("%s", aboutRun)
	}
	return withState(func(dirs state.Dirs) error {
		trusted, err := dirs.Trusted(sources)
		if err != nil {
			return err
		}
		return f(dirs, trusted)
	})
}

// exitWith ends a verb with a check's code, unless its answer could not be written.
func exitWith(code int, err error) error {
	if err != nil || code == 0 {
		return err
	}
	return exitCode(code)
}
