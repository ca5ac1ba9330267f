// Command kvitto-service carries out those verbs of kvitto that talk to servers. kvitto
// starts it, and finds it in its own directory.
package main

import (
	"os"
	"slices"

	"github.com/kvitto/kvitto/internal/cli"
	served "github.com/kvitto/kvitto/internal/service/verbs"
	"github.com/kvitto/kvitto/internal/sibling"
	"github.com/kvitto/kvitto/receipt"
)

func main() {
	if err := sibling.CheckVersion(); err != nil {
		cli.Complain(receipt.AsError(err))
		os.Exit(cli.ExitUsage)
	}
	os.Exit(cli.Dispatch(slices.Concat(verbs(), mcpVerbs(), imageVerbs()), os.Args[1:]))
}

// verbs lists the subcommands. kvitto's own list has each but the last, by sibling.HandOver.
func verbs() []cli.Verb {
	return []cli.Verb{
		sibling.Spans(spans),
		sibling.Fleet(fleetAction),
		served.Serve(serve),
		cli.Version(sibling.Name),
	}
}
