package summary

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/kvitto/kvitto/internal/inert"
	"github.com/kvitto/kvitto/internal/units"
	"github.com/kvitto/kvitto/receipt"
)

// shownExecs is how many of the last execs a page lists, and how many earlier ones with a gap.
const shownExecs = 10

// Command is what a record is of, in inert text. A long-lived sandbox's command is only its init.
func Command(r *receipt.Receipt) string {
	switch {
	case r.Sandbox == nil:
		return inert.Command(r.Command.Argv)
	case r.Fork != nil:
		return "(a fork of a sandbox)"
	}
	return "(a long-lived sandbox)"
}

// execs sums up those of a long-lived sandbox.
func execs(s *receipt.Sandbox) string {
	if s == nil || s.Execs == nil {
		return "an unknown number of execs"
	}
	text := units.Count(*s.Execs, "exec")
	if s.Failed != nil && *s.Failed > 0 {
		text += fmt.Sprintf(", %d failed", *s.Failed)
	}
	return text
}

// ExecEnding says in a few words of inert text how an exec ended.
func ExecEnding(e *receipt.Execution) string {
	text := Outcome(&receipt.Receipt{Phase: receipt.Settled, Outcome: e.Outcome})
	if e.Reason != nil {
		text += " (" + inert.Text(string(*e.Reason)) + ")"
	}
	return text
}

// ExecGaps names an exec's gaps as inert text, but for those that every exec of its mode has.
func ExecGaps(e *receipt.Execution) string {
	var parts []string
	for _, gap := range e.Gaps {
		if gap.Reason != receipt.AttemptsOnly && gap.Reason != receipt.NeedsPrivilege {
			parts = append(parts, inert.Text(string(gap.Class))+" ("+Gap(receipt.Gap{Reason: gap.Reason, Count: gap.Count})+")")
		}
	}
	return inert.Clip(strings.Join(parts, ", "), 400)
}

// PickExecs returns the last most execs of a record, after the first most earlier ones that had a
// gap, and how many it lists in all.
func PickExecs(record *receipt.Record, most int) (picked []*receipt.Execution, listed int, err error) {
	var last []*receipt.Execution
	for e, err := range record.Execs() {
		if err != nil {
			return append(picked, last...), listed, err
		}
		if listed, last = listed+1, append(last, e); len(last) > most {
			if len(picked) < most && ExecGaps(last[0]) != "" {
				picked = append(picked, last[0])
			}
			last = slices.Delete(last, 0, 1)
		}
	}
	return append(picked, last...), listed, nil
}

func execTable(w io.Writer, record *receipt.Record) error {
	picked, listed, err := PickExecs(record, shownExecs)
	if len(picked) > 0 {
		fmt.Fprint(w, "\n  EXEC\tENDED\tTOOK\tGAPS\tCOMMAND\n")
	}
	for _, e := range picked {
		gaps := ExecGaps(e)
		if gaps == "" && len(e.Gaps) > 0 {
			gaps = "the mode's"
		} else if gaps == "" {
			gaps = "none"
		}
		fmt.Fprintf(w, "  %d\t%s\t%s\t%s\t%s\n", e.ID, ExecEnding(e), units.Duration(e.Ended.Sub(e.Started)), gaps, inert.Clip(inert.Command(e.Argv), 80))
	}
	if listed > len(picked) {
		fmt.Fprintf(w, "  and %d more in %s\n", listed-len(picked), receipt.ExecsFile)
	}
	return err
}

// latest returns the receipt of a sandbox that lives as of its last checkpoint, and any other as it is.
func latest(record *receipt.Record) *receipt.Receipt {
	if r := record.Receipt; r.Phase == receipt.Running && r.Sandbox != nil {
		if c, err := record.Checkpoint(); err == nil && c.Journal.Events != nil {
			return c.View(r)
		}
	}
	return record.Receipt
}
