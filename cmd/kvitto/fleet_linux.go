package main

import (
	"github.com/kvitto/kvitto/internal/cli"
	"github.com/kvitto/kvitto/internal/sibling"
	"github.com/kvitto/kvitto/internal/state"
)

// pushIfJoined has a run send its record to the fleet's store.
func pushIfJoined(errands *sibling.Errands) {
	// A fault in the state directory refuses the run itself.
	_ = cli.WithState(func(dirs state.Dirs) error {
		if dirs.Joined() {
			errands.Add(sibling.Push())
		}
		return nil
	})
}
