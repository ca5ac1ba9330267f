//go:build linux

package sandbox

import (
	"cmp"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/kvitto/kvitto/enforce"
	"github.com/kvitto/kvitto/loader"
)

// usualBuffer is the size of the ring under the built-in profiles.
const usualBuffer = 4 << 20

// guessRing begins to make the ring, which takes as long as resolving the policy that decides on it.
func (r *run) guessRing() {
	flags := r.Overrides.Observe
	if r.Mode != UserMode && flags.Buffer == "" && !slices.Contains(flags.Classes, "none") && enforce.Privileged() {
		r.probes = loader.Guess(usualBuffer)
	}
}

// prepareProbes begins to find or load the probes, if the run is to have its own.
func (r *run) prepareProbes() {
	wanted, size := r.Mode == RootMode && len(r.kernelClasses()) > 0, r.policy.Observe.Buffer
	if !wanted || size != usualBuffer {
		_ = r.discardProbes() // nothing has used the guess
		r.probes = nil
	}
	if wanted && r.probes == nil {
		r.probes = loader.Prepare(uint32(size))
	}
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

// startAhead attaches the probes and starts the init, which then boots while the plan and the record
// are being made. Its error waits for [run.prepareBox], so that the refusal has a record.
func (r *run) startAhead() {
	if r.ahead = r.canStartAhead(); !r.ahead {
		return
	}
	_, _ = FreeLeftovers() // as in prepare
	if r.box, r.aheadErr = enforce.PrepareAhead(r.policy, r.runsAs(), r.id); r.aheadErr != nil {
		return
	}
	launch := func() { r.aheadErr = r.box.Launch(enforce.Command{Stdin: r.Stdin, Stdout: r.Stdout, Stderr: r.Stderr}) }
	if r.probes == nil {
		launch()
		return
	}
	var err error
	r.observer, err = r.attachProbes(launch)
	r.aheadErr = cmp.Or(r.aheadErr, err)
}
