package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"text/tabwriter"
	"time"

	"github.com/spf13/pflag"

	"github.com/kvitto/kvitto/internal/cli"
	"github.com/kvitto/kvitto/internal/inert"
	"github.com/kvitto/kvitto/internal/state"
	"github.com/kvitto/kvitto/internal/summary"
	"github.com/kvitto/kvitto/receipt"
)

func runsVerb() cli.Verb {
	return cli.Verb{
		Name: "runs", Args: "[flags]", Does: "List your runs, newest first",
		Examples: []string{"kvitto runs -n 10", `kvitto runs --json | jq -r '.[] | select(.coverage != "complete") | .id'`},
		Define: func(flags *pflag.FlagSet) cli.Action {
			asJSON := flags.Bool("json", false, "print a JSON array")
			most := flags.UintP("max-count", "n", 0, "list at most `N` runs")
			return func(args []string) error {
				if err := cli.NoArguments(args); err != nil {
					return err
				}
				return cli.WithState(func(dirs state.Dirs) error { return listRuns(dirs, *most, *asJSON) })
			}
		},
	}
}

// listedRun is one row of "kvitto runs".
type listedRun struct {
	ID        string             `json:"id"`
	Path      string             `json:"path"`
	Phase     receipt.Phase      `json:"phase"`
	Started   time.Time          `json:"started"`
	Ended     *time.Time         `json:"ended"`
	Command   receipt.Command    `json:"command"`
	Outcome   receipt.Outcome    `json:"outcome"`
	StoppedBy *receipt.StopCause `json:"stopped_by"`
	Coverage  receipt.Status     `json:"coverage"`

	ending string
}

func listRuns(dirs state.Dirs, most uint, asJSON bool) error {
	ids, err := dirs.IDs()
	if err != nil {
		return err
	}
	rows := []listedRun{}
	for _, id := range ids {
		record, err := dirs.Open(id)
		if err != nil {
			if !errors.Is(err, fs.ErrNotExist) {
				cli.Complain(receipt.AsError(err))
			}
			continue
		}
		r := record.Receipt
		rows = append(rows, listedRun{id, record.Path, r.Phase, r.Started, r.Ended, r.Command, r.Outcome,
			r.StoppedBy, summary.Weakest(r), summary.Outcome(r)})
		if uint(len(rows)) == most {
			break
		}
	}
	if asJSON {
		return cli.PrintJSON(rows)
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ID\tOUTCOME\tCOVERAGE\tCOMMAND")
	for _, row := range rows {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", inert.Text(row.ID), row.ending, row.Coverage, inert.Clip(inert.Command(row.Command.Argv), 60))
	}
	return table.Flush()
}
