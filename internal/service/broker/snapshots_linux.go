package broker

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/kvitto/kvitto/receipt"
	"github.com/kvitto/kvitto/sandbox"
)

// ceilingLabel holds a digest of all but the limits of the ceiling that a sandbox was made
// under, and of its uid. A fork gets its parent's policy, so that must still be today's.
const ceilingLabel = receipt.OwnLabel + "ceiling"

func (c *ceiling) digestFor(uid int) string { return shortDigest(c.grants, c.images, fmt.Sprint(uid)) }

// Snapshots returns the agent's, oldest first.
func (a *Agent) Snapshots() ([]sandbox.Snapshot, error) {
	all, err := sandbox.Snapshots()
	slices.Reverse(all)
	return slices.DeleteFunc(all, func(s sandbox.Snapshot) bool { return !a.owns(s.Agent, s.Labels, own) }), err
}

func (a *Agent) snapshot(id string) (*sandbox.Snapshot, error) {
	all, err := a.Snapshots()
	if i := slices.IndexFunc(all, func(s sandbox.Snapshot) bool { return s.ID == id }); i >= 0 {
		return &all[i], nil
	} else if err != nil {
		return nil, err
	}
	return nil, receipt.Errorf("no_snapshot", "the agent has no snapshot with that id").WithHint("GET /v1/snapshots lists them")
}

// Snapshot is [sandbox.Sandbox.Snapshot].
func (a *Agent) Snapshot(ctx context.Context, id string) (taken *sandbox.Snapshot, err error) {
	err = a.with(id, own, func(s *sandbox.Sandbox) error {
		return a.alone(ctx, func() error {
			all, err := a.Snapshots()
			if err == nil {
				err = a.broker.Quotas.admit(QuotaSnapshots, int64(len(all)+1), "remove one first")
			}
			if err != nil {
				return err
			}
			if taken, err = s.Snapshot(ctx); err != nil && receipt.AsError(err).Code == "no_space" {
				return a.refusal(ctx, err) // the disk that is full is the server's
			}
			return err
		})
	})
	return taken, err
}

// RemoveSnapshot is [sandbox.RemoveSnapshot].
func (a *Agent) RemoveSnapshot(id string) error {
	if _, err := a.snapshot(id); err != nil {
		return err
	}
	return sandbox.RemoveSnapshot(id)
}

// Fork makes a sandbox from one of the agent's snapshots.
func (a *Agent) Fork(ctx context.Context, snapshot string, spec ForkSpec) (Made, error) {
	from, err := a.snapshot(snapshot)
	if err != nil {
		return Made{}, err
	}
	uid, err := a.uid()
	if err != nil {
		return Made{}, err
	}
	b := a.broker
	if from.Labels[ceilingLabel] != b.ceiling.digestFor(uid) {
		return Made{}, aboveCeiling("the operator has changed the policy since the snapshot's sandbox was made")
	} else if err := b.ceiling.admitLimits(from.Limits); err != nil {
		return Made{}, err
	}
	fork := func(ctx context.Context, ttl time.Duration, labels []string) (*sandbox.Sandbox, error) {
		if spec.IdempotencyKey == "" && from.Labels[requestLabel] != "" {
			labels = append(labels, requestLabel+"=") // or it would inherit its parent's
		}
		return sandbox.Fork(ctx, from.ID, sandbox.ForkOptions{
			Agent: a.Key.Agent, Labels: labels, TTL: ttl, Key: b.Sandbox.Key, Trace: a.trace(b.Spans), Deliver: true, Program: b.Keeper,
		})
	}
	made, handle, err := a.add(ctx, spec, []any{snapshot, spec}, from.Limits.Memory, fork)
	if handle != nil {
		handle.Close()
	}
	return made, err
}
