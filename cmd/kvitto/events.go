package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/kvitto/kvitto/internal/cli"
	"github.com/kvitto/kvitto/internal/inert"
	"github.com/kvitto/kvitto/internal/summary"
	"github.com/kvitto/kvitto/receipt"
)

type eventFlags struct {
	classes              []string
	denied, follow, json bool
}

func eventsVerb() cli.Verb {
	return cli.Verb{
		Name: "events", Args: "RUN [flags]", Does: "Print a run's journal", Details: cli.AboutRun,
		Examples: []string{"kvitto events last --class exec,net", "kvitto events last --denied", "kvitto events last --follow --json"},
		Define: func(flags *pflag.FlagSet) cli.Action {
			var f eventFlags
			flags.StringSliceVar(&f.classes, "class", nil, "only the classes in `LIST`")
			flags.BoolVar(&f.denied, "denied", false, "only what was refused")
			flags.BoolVarP(&f.follow, "follow", "f", false, "keep printing until the run ends")
			flags.BoolVar(&f.json, "json", false, "print the journal's own lines")
			return func(args []string) error { return cli.WithRecord(args, f.print) }
		},
	}
}

func (f *eventFlags) print(record *receipt.Record) (err error) {
	var classes []receipt.Class
	if len(f.classes) > 0 {
		if classes, err = receipt.ParseClasses(strings.Join(f.classes, ",")); err != nil {
			return err
		}
	}
	lines := record.Lines()
	if f.follow {
		lines = record.Follow(context.Background())
	}
	out := bufio.NewWriter(os.Stdout)
	for line, err := range lines {
		if err != nil {
			return errors.Join(err, out.Flush())
		}
		if classes != nil && !slices.Contains(classes, line.Class) || f.denied && line.Denied == "" && line.Class != receipt.FSDeny {
			continue
		}
		if f.json {
			fmt.Fprintf(out, "%s\n", inert.JSON(line.Raw))
		} else {
			fmt.Fprintf(out, "%9.3f %5d %-8s %-8s %s\n", line.Time.Sub(record.Receipt.Started).Seconds(), line.PID,
				inert.Text(string(line.Class)), inert.Text(line.Op), summary.Event(&line.Event))
		}
		if f.follow {
			if err := out.Flush(); err != nil {
				return err
			}
		}
	}
	if err := out.Flush(); err != nil {
		return err
	}
	warnOfGaps(record, classes)
	return nil
}

// warnOfGaps keeps an empty or short list from passing for the whole story.
func warnOfGaps(record *receipt.Record, named []receipt.Class) {
	if now, err := receipt.Open(record.Path); err == nil {
		record = now
	}
	var notes []string
	for _, class := range receipt.Classes() {
		status := record.Receipt.Coverage[class].Status
		if status != receipt.Complete && (slices.Contains(named, class) || named == nil && status != receipt.Off) {
			notes = append(notes, fmt.Sprintf("%s is %s", class, inert.Text(string(status))))
		}
	}
	if named == nil && summary.Weakest(record.Receipt) == receipt.Off {
		notes = []string{"nothing was observed"}
	}
	if len(notes) > 0 {
		fmt.Fprintf(os.Stderr, "kvitto: this may not be all: %s\n", strings.Join(notes, ", "))
	}
}
