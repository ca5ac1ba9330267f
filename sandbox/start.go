//go:build linux

package sandbox

import (
	"errors"
	"slices"

	"github.com/kvitto/kvitto/enforce"
	"github.com/kvitto/kvitto/internal/tripwire"
	"github.com/kvitto/kvitto/loader"
	"github.com/kvitto/kvitto/observe"
	"github.com/kvitto/kvitto/profiles"
	"github.com/kvitto/kvitto/receipt"
)

// FreeLeftovers kills and removes the cgroups of runs whose supervisor died, and frees
// their rings. It returns the cgroups' paths. Every run begins with it.
func FreeLeftovers() ([]string, error) {
	paths, ids, err := enforce.FreeLeftovers()
	if !enforce.Privileged() {
		return paths, err
	}
	return paths, errors.Join(err, loader.Forget(ids))
}

// prepare clears up after crashed runs, notes the workspace and makes the cgroups.
func (r *run) prepare() error {
	// What cannot be cleared is no fault of this run's; "kvitto gc" says why.
	if r.ahead == nil {
		_, _ = FreeLeftovers()
	}
	_ = r.user.Do(func() error { _, err := r.attest.Sweep(); return err })
	if r.policy.FS.Workspace == profiles.Review {
		if err := r.beginReview(); err != nil {
			return err
		}
	} else if r.policy.Observe.Changes {
		if err := r.noteWorkspace(); err != nil {
			return err
		}
	}
	if err := r.plan.Keep(r.projects()); err != nil {
		return err
	}
	return r.prepareBox()
}

// observe attaches the probes to the still empty cgroup.
func (r *run) observe() (err error) {
	if len(r.kernelClasses()) == 0 {
		return nil
	}
	r.obeyed = tripwire.NewObeyed(r.plan.HookDirs(), r.plan.Writes)
	if r.Mode == UserMode {
		r.observeAttempts()
		return nil
	}
	if r.recorder != nil {
		return nil // it attaches them when it takes in the init
	}
	if r.observer == nil {
		if r.observer, err = r.attachProbes(r.box); err != nil {
			return err
		}
	}
	r.observer.Journal, r.observer.Explain = r.record.Journal(), r.plan.Explain
	return nil
}

// attachProbes needs neither the plan nor the record.
func (r *run) attachProbes(box *enforce.Box) (*observe.Observer, error) {
	o := r.policy.Observe
	return observe.Start(observe.Config{
		Classes: o.Classes, CgroupFD: box.CgroupFD(), Witness: r.witness, Held: r.holder != nil,
		Buffer: uint32(o.Buffer), Prepared: r.probes, Pause: o.OnOverflow == profiles.Pause, PromptExecs: len(r.policy.Commands.Deny) > 0,
	})
}

// witness shows each event, before it is redacted, to all that act on events.
func (r *run) witness(e *receipt.Event) {
	if r.gateway != nil {
		r.gateway.Witness(e)
	}
	r.rules.See(e)
	r.obeyed.See(e)
	r.review.see(e)
	r.box.Tell(e)
	if r.holder != nil {
		r.holder.stir()
	}
	if r.model != nil {
		r.model.Apply(e)
	}
}

// raise has the walls built and tested, and the probes proven by the init's canary.
func (r *run) raise() error {
	command := enforce.Command{Argv: r.Argv, Stdin: r.Stdin, Stdout: r.Stdout, Stderr: r.Stderr, Meanwhile: r.meanwhile, Held: r.holder != nil}
	if r.attempts != nil {
		command.Notify = r.attempts.Filter()
	} else {
		command.SocketCanary = slices.Contains(r.policy.Observe.Classes, receipt.Net)
	}
	for i, name := range []string{receipt.StdoutFile, receipt.StderrFile} {
		if !r.Capture {
			break
		}
		if err := r.user.Do(func() (err error) { command.Copies[i], err = r.record.Capture(name); return err }); err != nil {
			return recordError(r.slot.Dir, err)
		}
	}
	walls, err := r.box.Raise(command)
	if err != nil {
		return err
	}
	if r.attempts != nil {
		if err := r.attempts.Listen(walls.Listener, walls.Init); err != nil {
			return err
		}
	}
	if err := r.startGateway(walls.Applied.Network); err != nil {
		return err
	}
	if r.observer != nil {
		if err := r.observer.Confirm(walls.IPv6, walls.Storage); err != nil {
			return err
		}
	}
	if r.recorder != nil {
		if err := r.recorder.Confirm(walls.Storage); err != nil {
			return err
		}
	}
	if lacking := r.missingEvidence(); lacking != nil {
		return lacking
	}
	walls.Applied.Limits = r.limits(true)
	r.receipt.Applied, r.receipt.Containment = walls.Applied, walls.Containment
	r.receipt.Outcome.Kind = receipt.UnknownOutcome
	return nil
}

// meanwhile uses the time in which the init builds the walls.
func (r *run) meanwhile() {
	if r.observer != nil {
		r.observer.MapRing()
	}
	// The first encoding of a type takes several times as long as the later ones.
	_, _ = r.receipt.Marshal()
}

// announce writes the receipt as running, so that no command runs without a trace.
func (r *run) announce() error {
	if err := r.user.Do(func() error { return r.record.Save(r.receipt) }); err != nil {
		return errors.Join(recordError(r.slot.Dir, err), r.release(), r.dropReview(), r.discard())
	}
	return nil
}

// missingEvidence says which required class can no longer be complete, if any.
func (r *run) missingEvidence() *receipt.Error {
	for _, class := range r.policy.Observe.Require {
		if reason, found := r.record.Journal().FirstGap(class); found {
			return evidenceError(class, reason)
		}
	}
	return nil
}

func evidenceError(class receipt.Class, reason receipt.Reason) *receipt.Error {
	why := reason.Explain()
	e := receipt.Errorf("evidence_lost", "%s is required and is not complete (%s): %s", class, reason, why.Meaning).WithHint("%s", why.Remedy)
	e.Retry = reason == receipt.RingFull || reason == receipt.ProbeSkipped || reason == receipt.HelperFailed
	return e
}
