//go:build linux

package sandbox

import (
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"

	"github.com/kvitto/kvitto/internal/changes"
	"github.com/kvitto/kvitto/receipt"
)

var errInterrupted = errors.New("interrupted")

// snapshot reads the workspace as the user. A signal cuts it short.
func (r *run) snapshot() (s *changes.Snapshot, err error) {
	opts := changes.Options{Progress: func(files int, bytes int64) error {
		if r.OnProgress != nil {
			r.OnProgress(files, bytes)
		}
		select {
		case signal := <-r.Signals:
			if signal == syscall.SIGINT || signal == syscall.SIGTERM || signal == syscall.SIGHUP {
				return errInterrupted
			}
		default:
		}
		return nil
	}}
	if r.own != nil {
		opts.At = r.own.files()
	}
	skip := func(info os.FileInfo, err error) {
		if err == nil {
			stat := info.Sys().(*syscall.Stat_t)
			opts.Skip = append(opts.Skip, changes.Inode{Dev: stat.Dev, Ino: stat.Ino})
		}
	}
	// kvitto itself writes these, as with "> build.log".
	for _, stream := range []io.Writer{r.Stdout, r.Stderr} {
		if f, ok := stream.(*os.File); ok {
			skip(f.Stat())
		}
	}
	err = r.user.Do(func() (err error) {
		for _, own := range r.ownFiles() {
			skip(os.Stat(own.path))
		}
		s, err = changes.Take(r.plan.Workspace, opts)
		return err
	})
	if err == nil && s.Unread != nil {
		r.changesIncomplete(s.Unread)
	}
	return s, err
}

func (r *run) changesIncomplete(err error) {
	r.record.Journal().AddGap(receipt.FSWrite, receipt.Gap{Reason: receipt.ChangesIncomplete})
	r.warn("changes", fmt.Errorf("cannot compare all of the workspace: %w", err))
}

func (r *run) noteWorkspace() error {
	before, err := r.snapshot()
	if err != nil {
		return receipt.Errorf("changes", "reading the workspace: %w", err).WithHint("drop --changes to start at once")
	}
	r.model = changes.NewModel(before, r.plan.Follow)
	return nil
}

func (r *run) compareWorkspace() {
	after, err := r.snapshot()
	if err != nil {
		r.changesIncomplete(err)
		return
	}
	r.receipt.Changes = r.model.Compare(after)
	if n := uint64(r.receipt.Changes.Unexplained); n > 0 {
		r.record.Journal().AddGap(receipt.FSWrite, receipt.Gap{Reason: receipt.UnexplainedChange, Count: &n})
	}
}
