package main

import (
	"context"
	"fmt"
	"os"

	"github.com/kvitto/kvitto/internal/cli"
	"github.com/kvitto/kvitto/internal/inert"
	"github.com/kvitto/kvitto/internal/sibling"
	"github.com/kvitto/kvitto/internal/state"
	"github.com/kvitto/kvitto/internal/telemetry"
	"github.com/kvitto/kvitto/receipt"
)

func spans(f sibling.SpansFlags, runs []string) error {
	if len(runs) == 0 {
		return receipt.Errorf("usage", "name at least one run").WithHint("%s", cli.AboutRun)
	}
	if f.Timeout < 0 {
		return receipt.Errorf("usage", "--timeout %s is negative", f.Timeout).WithHint("for example: --timeout 30s")
	}
	return cli.WithState(func(dirs state.Dirs) error {
		collector, err := telemetry.Connect(telemetry.Options(f))
		if err != nil {
			return err
		}
		code := 0
		for _, run := range runs {
			code = max(code, sendSpans(collector, dirs, run))
		}
		return cli.ExitWith(code, nil)
	})
}

// sendSpans tells what became of one run's spans, and returns the exit code for that.
func sendSpans(collector *telemetry.Collector, dirs state.Dirs, run string) int {
	record, err := dirs.Find(run)
	var d *telemetry.Delivery
	if err == nil {
		d, err = collector.Send(context.Background(), record)
	}
	if err != nil {
		cli.Complain(receipt.AsError(err))
		return cli.ExitUsage
	}
	id := inert.Text(record.Receipt.ID)
	if d.Omitted > 0 {
		fmt.Fprintf(os.Stderr, "kvitto: the spans of %s were capped: %d events are only in the record\n", id, d.Omitted)
	}
	if d.Problem != nil {
		cli.Complain(receipt.Errorf("telemetry", "the spans of %s were not all delivered (%d were): %w", id, d.Spans, d.Problem).
			WithHint("the record is kept; to send it again: kvitto spans %s --endpoint URL", inert.Command([]string{record.Path})))
		return cli.ExitNo
	}
	fmt.Printf("%s: sent %d spans in trace %s\n", id, d.Spans, d.Trace)
	return 0
}
