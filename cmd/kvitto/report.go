package main

import (
	"fmt"
	"os"

	"github.com/spf13/pflag"

	"github.com/kvitto/kvitto/internal/inert"
	"github.com/kvitto/kvitto/internal/report"
	"github.com/kvitto/kvitto/internal/state"
	"github.com/kvitto/kvitto/receipt"
)

type reportFlags struct {
	output string
	keys   []string
}

func reportVerb() verb {
	return verb{
		name: "report", args: "RUN... -o FILE [flags]", does: "Write an HTML page about one run, or a table of many",
		details:  aboutRun + "\nA record that does not verify is reported as such; to act on that, use verify or gate.",
		examples: []string{"kvitto report last -o report.html", "kvitto report records/* --key ci.pub -o runs.html"},
		define: func(flags *pflag.FlagSet) action {
			var f reportFlags
			flags.StringVarP(&f.output, "output", "o", "", "write the page to `FILE`, or with - to standard output")
			flags.StringArrayVar(&f.keys, "key", nil, "trust the public key in `PUB` instead of your own; repeatable")
			return func(args []string) error {
				switch {
				case len(args) == 0:
					return receipt.Errorf("usage", "name at least one run").WithHint("%s", aboutRun)
				case f.output == "":
					return receipt.Errorf("usage", "the report needs a file").WithHint("add -o report.html")
				}
				return withState(func(dirs state.Dirs) error { return f.write(dirs, args) })
			}
		},
	}
}

func (f *reportFlags) write(dirs state.Dirs, runs []string) error {
	trusted, err := dirs.Trusted(f.keys)
	if err != nil {
		return err
	}
	records := make([]*receipt.Record, len(runs))
	for i, run := range runs {
		if records[i], err = dirs.Find(run); err != nil {
			return err
		}
	}
	page, err := report.New(records, trusted)
	if err != nil {
		return err
	}
	for i, v := range page.Verifications {
		if v.Problem != nil {
			fmt.Fprintf(os.Stderr, "kvitto: %s is reported as %s: %s\n", inert.Text(runs[i]), v.Verdict, inert.Text(v.Problem.Message))
		}
	}
	if f.output != "-" {
		return page.Save(f.output, records)
	}
	_, err = os.Stdout.Write(page.HTML)
	return err
}
