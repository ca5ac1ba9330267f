package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/spf13/pflag"

	"github.com/kvitto/kvitto/internal/cli"
	"github.com/kvitto/kvitto/internal/inert"
	"github.com/kvitto/kvitto/internal/search"
	"github.com/kvitto/kvitto/internal/state"
	"github.com/kvitto/kvitto/internal/summary"
	"github.com/kvitto/kvitto/receipt"
)

func runsVerb() cli.Verb {
	return cli.Verb{
		Name: "runs", Args: "[flags]", Does: "List your runs, newest first",
		Examples: []string{"kvitto runs -n 10", "kvitto runs --since 7d --program curl", "kvitto runs --label team=web --path .git/hooks",
			`kvitto runs --json | jq -r '.[] | select(.coverage != "complete") | .id'`},
		Define: func(flags *pflag.FlagSet) cli.Action {
			asJSON := flags.Bool("json", false, "print a JSON array")
			most := flags.UintP("max-count", "n", 0, "list at most `N` runs")
			var filters search.Flags
			filters.Define(flags)
			return func(args []string) error {
				if err := cli.NoArguments(args); err != nil {
					return err
				}
				q, err := filters.Question(time.Now())
				if err != nil {
					return err
				}
				return cli.WithState(func(dirs state.Dirs) error { return listRuns(dirs, q, *most, *asJSON) })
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
	Review    string             `json:"review,omitempty"`
	Matches   []search.Match     `json:"matches,omitempty"`

	ending, of string
}

func listRuns(dirs state.Dirs, q *search.Question, most uint, asJSON bool) error {
	rows := []listedRun{}
	notes, err := searchRuns(dirs, q, func(record *receipt.Record, matches []search.Match) bool {
		r := record.Receipt
		rows = append(rows, listedRun{r.ID, record.Path, r.Phase, r.Started, r.Ended, r.Command, r.Outcome,
			r.StoppedBy, summary.Weakest(r), dirs.ReviewStatus(r), matches, summary.Outcome(r), summary.Command(r)})
		return uint(len(rows)) != most
	})
	if err != nil {
		return err
	}
	defer cli.Note(notes...)
	if asJSON {
		return cli.PrintJSON(rows)
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	match := func(text string) string {
		if len(q.Clauses) == 0 {
			return ""
		}
		return "\t" + text
	}
	reviews := slices.ContainsFunc(rows, func(row listedRun) bool { return row.Review != "" })
	review := func(text string) string {
		if !reviews {
			return ""
		}
		return text + "\t"
	}
	fmt.Fprintln(table, "ID\tOUTCOME\tCOVERAGE\t"+review("REVIEW")+"COMMAND"+match("MATCH"))
	for _, row := range rows {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s%s%s\n", inert.Text(row.ID), row.ending, row.Coverage, review(row.Review),
			inert.Clip(row.of, 60), match(search.Describe(row.Matches)))
	}
	return table.Flush()
}

// searchRuns calls list with each run that the question lists, newest first, until it returns
// false. It returns what the user must be told of the answer's worth.
func searchRuns(dirs state.Dirs, q *search.Question, list func(*receipt.Record, []search.Match) bool) (notes []string, err error) {
	ids, err := dirs.IDs()
	if err != nil {
		return nil, err
	}
	unread := 0
	records := func(yield func(*receipt.Record) bool) {
		for _, id := range ids {
			record, err := dirs.Open(id)
			if err == nil && !yield(record) {
				return
			} else if err != nil {
				if unread++; !errors.Is(err, fs.ErrNotExist) {
					cli.Complain(receipt.AsError(err))
				}
			}
		}
	}
	tally, stopped := q.Search(records, list)
	if !q.PicksRuns() && len(q.Clauses) == 0 {
		return nil, nil
	}
	if notes = tally.Lines(); stopped {
		notes = append(notes, "the search ended with the last run listed")
	}
	if unread > 0 {
		notes = append(notes, fmt.Sprintf("records that are moved or unreadable, and so not searched: %d", unread))
	}
	return notes, nil
}
