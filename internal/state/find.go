package state

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kvitto/kvitto/receipt"
)

// IDs returns the ids of the user's runs, newest first.
func (d Dirs) IDs() ([]string, error) {
	ids, err := names(d.runs(), "records")
	slices.Reverse(ids)
	return ids, err
}

// Open opens the record with exactly this id. The error wraps fs.ErrNotExist if the
// record has been moved or removed, or another has taken its directory.
func (d Dirs) Open(id string) (*receipt.Record, error) {
	dir := filepath.Join(d.runs(), id)
	if target, err := os.Readlink(dir); err == nil {
		dir = target
	}
	record, err := receipt.Open(dir)
	if err == nil && record.Receipt.ID != id {
		return nil, receipt.Errorf("unreadable", "the record of run %s in %s was replaced: %w", id, dir, fs.ErrNotExist)
	}
	return record, err
}

// Find opens the record that run names: "last", a record's directory, archive or
// receipt.json, an id, or the beginning of an id or of its part after the dash.
func (d Dirs) Find(run string) (*receipt.Record, error) {
	if filepath.Base(run) == receipt.ReceiptFile {
		return receipt.Open(filepath.Dir(run))
	}
	// "last" never means a directory that a command may have made in the workspace.
	if _, err := os.Stat(run); run != "last" && (err == nil || run != filepath.Base(run)) {
		return receipt.Open(run)
	}
	ids, err := d.IDs()
	if err != nil {
		return nil, err
	}
	if run == "last" {
		return d.newest(ids)
	}
	switch ids = Named(ids, run); len(ids) {
	case 0:
		return nil, receipt.Errorf("unreadable", "there is no run, directory or archive %q", run).WithHint(`"kvitto runs" lists your runs`)
	case 1:
		return d.Open(ids[0])
	}
	return nil, receipt.Errorf("usage", "%q matches %d runs, such as %s and %s", run, len(ids), ids[0], ids[1]).
		WithHint("give more of the id")
}

// Named keeps the ids that begin with name, or whose part after the dash does.
func Named(ids []string, name string) []string {
	return slices.DeleteFunc(ids, func(id string) bool {
		return name == "" || !strings.HasPrefix(id, name) && !strings.Contains(id, "-"+name)
	})
}

func (d Dirs) newest(ids []string) (*receipt.Record, error) {
	for _, id := range ids {
		if record, err := d.Open(id); !errors.Is(err, fs.ErrNotExist) {
			return record, err
		}
	}
	return nil, receipt.Errorf("unreadable", "there are no runs in %s", d.State).WithHint(`make one: "kvitto run -- echo hello"`)
}
