package main

import (
	"io"
	"os"

	"github.com/spf13/pflag"

	"github.com/kvitto/kvitto/internal/cli"
	"github.com/kvitto/kvitto/internal/inert"
	"github.com/kvitto/kvitto/internal/state"
	"github.com/kvitto/kvitto/internal/summary"
	"github.com/kvitto/kvitto/receipt"
)

func showVerb() cli.Verb {
	return cli.Verb{
		Name: "show", Args: "RUN [flags]", Does: "Show a run's receipt", Details: cli.AboutRun,
		Examples: []string{"kvitto show last", "kvitto show last --json | jq .coverage"},
		Define: func(flags *pflag.FlagSet) cli.Action {
			asJSON := flags.Bool("json", false, "print receipt.json")
			return func(args []string) error {
				return cli.WithRecord(args, func(record *receipt.Record) error {
					if !*asJSON {
						return cli.WithState(func(dirs state.Dirs) error {
							return summary.Page(os.Stdout, record, [2]string{"layer", dirs.ReviewStatus(record.Receipt)})
						})
					}
					return printReceipt(record)
				})
			}
		},
	}
}

func printReceipt(record *receipt.Record) error {
	f, err := record.File(receipt.ReceiptFile)
	if err != nil {
		return err
	}
	defer f.Close()
	data, err := io.ReadAll(f)
	if err == nil {
		_, err = os.Stdout.Write(inert.JSON(data))
	}
	return err
}
