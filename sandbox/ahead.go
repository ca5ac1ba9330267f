//go:build linux

package sandbox

import (
	"io/fs"
	"os"
	"strings"

	"github.com/kvitto/kvitto/enforce"
	"github.com/kvitto/kvitto/observe"
)

// headStart attaches the probes and starts the init while the plan and the record are being
// made. Those are the two halves of a run's start, and neither needs the other.
type headStart struct {
	done     chan struct{}
	box      *enforce.Box
	observer *observe.Observer
	err      error
}

// canStartAhead is false where the streams need the record, where bad input could cost the
// caller some of its stdin, and where a new descriptor could be taken for the key's.
func (r *run) canStartAhead() bool {
	if r.Mode != RootMode || r.Capture || strings.HasPrefix(r.Key, "fd:") {
		return false
	}
	file, isFile := r.Stdin.(*os.File)
	if !isFile {
		return r.Stdin == nil
	}
	info, err := file.Stat()
	return err == nil && info.Mode()&fs.ModeSocket == 0
}

func (r *run) startAhead() {
	if !r.canStartAhead() {
		return
	}
	h, streams := &headStart{done: make(chan struct{})}, enforce.Command{Stdin: r.Stdin, Stdout: r.Stdout, Stderr: r.Stderr}
	r.ahead = h
	_, _ = FreeLeftovers() // as in prepare
	h.box, h.err = enforce.PrepareAhead(r.policy, r.runsAs(), r.id)
	go func() {
		defer close(h.done)
		if h.err == nil && r.probes != nil {
			h.observer, h.err = r.attachProbes(h.box)
		}
		if h.err == nil {
			h.err = h.box.Launch(streams)
		}
	}()
}

// catchUp waits for the head start, and takes over what it has made.
func (r *run) catchUp() error {
	h := r.ahead
	if h == nil {
		return nil
	}
	<-h.done
	if r.ahead, r.box, r.observer = nil, h.box, h.observer; r.box != nil && r.plan != nil {
		r.box.Follow(r.plan)
	}
	return h.err
}
