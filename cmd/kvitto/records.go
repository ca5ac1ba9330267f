package main

import (
	"github.com/kvitto/kvitto/internal/caller"
	"github.com/kvitto/kvitto/internal/state"
	"github.com/kvitto/kvitto/receipt"
)

const aboutRun = `RUN is "last", a run's id or the beginning of one, or a record's directory or archive.`

// withState calls f with the user's directories and, under sudo, the user's rights.
func withState(f func(state.Dirs) error) error {
	user, err := caller.Current()
	if err != nil {
		return err
	}
	dirs, err := state.For(user.Home)
	if err != nil {
		return err
	}
	return user.Do(func() error { return f(dirs) })
}

// withRecord calls f with the one record that args names.
func withRecord(args []string, f func(*receipt.Record) error) error {
	if len(args) != 1 {
		return receipt.Errorf("usage", "name one run, not %d", len(args)).WithHint("%s", aboutRun)
	}
	return withState(func(dirs state.Dirs) error {
		record, err := dirs.Find(args[0])
		if err != nil {
			return err
		}
		return f(record)
	})
}

func noArguments(args []string) error {
	if len(args) > 0 {
		return receipt.Errorf("usage", "unexpected argument %q", args[0]).WithHint("this verb takes only flags")
	}
	return nil
}
