//go:build linux

package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"syscall"
	"time"

	"github.com/kvitto/kvitto/internal/exactjson"
	"github.com/kvitto/kvitto/internal/snapshots"
	"github.com/kvitto/kvitto/profiles"
	"github.com/kvitto/kvitto/receipt"
	"github.com/kvitto/kvitto/sandbox/internal/line"
)

const opSnapshot = "snapshot"

// Snapshot describes a copy of a sandbox's files, which lasts until it is removed.
type Snapshot struct {
	// ID is the first half of the hex in Digest, which is "sha256:" and that.
	ID     string `json:"id"`
	Digest string `json:"digest"`
	// Sandbox is the one that it was taken of, and Agent and Labels are that one's.
	Sandbox string            `json:"sandbox"`
	Created time.Time         `json:"created"`
	Agent   string            `json:"agent,omitempty"`
	Labels  map[string]string `json:"labels"`
	// Limits are those that a fork gets.
	Limits profiles.Limits `json:"limits"`
	// Paths are the directories that it holds, as the sandbox saw them. The workspace is first.
	Paths []string `json:"paths"`
	// Files counts directories and links too, and Bytes is their content. LeftOut counts sockets,
	// devices, and files of other users that the sandbox could not read.
	Files   int64 `json:"files"`
	Bytes   int64 `json:"bytes"`
	LeftOut int64 `json:"left_out"`
	// Damaged is true, and all but ID empty, if it can only be removed.
	Damaged bool `json:"damaged,omitempty"`
}

// terms are what a fork inherits beside the files.
type terms struct {
	Policy json.RawMessage `json:"policy"`
	Limits profiles.Limits `json:"limits"`
	// Image is the digest that the policy's reference stood for.
	Image string `json:"image,omitempty"`
	// OnDisk says that the limit on disk did not bound the workspace.
	OnDisk    bool     `json:"on_disk"`
	Mode      string   `json:"mode"`
	Capture   bool     `json:"capture"`
	Artifacts []string `json:"artifacts"`
	Guest     *Guest   `json:"guest"`
}

func describeSnapshot(s *snapshots.Snapshot) Snapshot {
	var t terms
	if s.Digest == "" || exactjson.Unmarshal(s.Terms, &t) != nil {
		return Snapshot{ID: s.ID, Damaged: true}
	}
	return Snapshot{
		ID: s.ID, Digest: "sha256:" + s.Digest, Sandbox: s.Sandbox, Created: s.Created, Agent: s.Agent, Labels: s.Labels,
		Limits: t.Limits, Paths: s.Areas, Files: s.Entries, Bytes: s.Bytes, LeftOut: s.LeftOut,
	}
}

// Snapshot copies the workspace, the home, /tmp, /var/tmp and the kept directories, as they are
// at one moment: every process stands still meanwhile. It holds no processes, grants or hidden files.
func (s *Sandbox) Snapshot(ctx context.Context) (*Snapshot, error) {
	answer, err := s.ask(ctx, request{Op: opSnapshot})
	return answer.Snapshot, err
}

// Snapshots returns the user's snapshots, newest first.
func Snapshots() (all []Snapshot, err error) {
	err = withSnapshots(func(store snapshots.Store) error {
		for _, s := range store.List() {
			all = append(all, describeSnapshot(s))
		}
		return nil
	})
	return all, err
}

// RemoveSnapshot takes an id or its beginning. Forks that have been made do not need the
// snapshot. If there is none, the error's code is "no_snapshot".
func RemoveSnapshot(id string) error {
	return withSnapshots(func(store snapshots.Store) error { return store.Remove(id) })
}

func withSnapshots(f func(snapshots.Store) error) error {
	self, err := newHandle()
	if err == nil {
		err = self.user.Do(func() error { return f(snapshots.In(self.dirs.State)) })
	}
	if err != nil {
		return receipt.AsError(err)
	}
	return nil
}

// snapshotFor gives up if the client or the sandbox goes.
func (k *keeper) snapshotFor(conn *line.Conn) (reply, error) {
	if err := k.enter(); err != nil {
		return reply{}, err
	}
	defer k.users.Done()
	ctx, cancel := context.WithCancel(k.life)
	defer cancel()
	go func() { _ = conn.Receive(new(struct{}), nil); cancel() }()
	taken, err := k.snapshot(ctx)
	if _, worded := errors.AsType[*receipt.Error](err); err == nil {
		return reply{Snapshot: new(describeSnapshot(taken))}, nil
	} else if worded {
		return reply{}, err
	}
	switch {
	case k.life.Err() != nil:
		return reply{}, k.endedError()
	case errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT):
		return reply{}, receipt.Errorf("no_space", "there is no room for the snapshot: %w", err).WithHint("free some under %s", k.dirs.State)
	}
	return reply{}, receipt.Errorf("snapshot", "cannot take the snapshot: %w", err).WithHint("the sandbox is unharmed; remove that file, and try again")
}

func (k *keeper) snapshot(ctx context.Context) (taken *snapshots.Snapshot, err error) {
	header := snapshots.Header{Sandbox: k.info.ID, Created: time.Now().UTC(), Agent: k.info.Agent, Labels: k.info.Labels}
	if header.Terms, err = k.terms(); err != nil {
		return nil, err
	}
	var draft *snapshots.Draft
	if err := k.user.Do(func() (err error) { draft, err = snapshots.In(k.dirs.State).Begin(header, k.asOwner); return err }); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, k.user.Do(draft.Discard)) }()
	if err := k.copyAreas(ctx, draft); err != nil {
		return nil, err
	}
	err = k.user.Do(func() (err error) { taken, err = draft.Seal(ctx); return err })
	return taken, err
}

// copyAreas reads through the sandbox's own mounts and with the command's rights, so it gets
// nothing that the command could not.
func (k *keeper) copyAreas(ctx context.Context, draft *snapshots.Draft) error {
	thaw, err := k.freeze(ctx)
	if err != nil {
		return err
	}
	defer thaw()
	for _, area := range k.plan.Areas() {
		top, err := k.box.OpenArea(area)
		if err != nil {
			return err
		}
		if err := errors.Join(k.runsAs().Do(func() error { return draft.Copy(ctx, area, top, k.plan.Apart) }), top.Close()); err != nil {
			return err
		}
	}
	return nil
}

// asOwner calls f with the rights of the state's owner, from a thread that has the command's.
func (r *run) asOwner(f func() error) error {
	if r.Guest == nil {
		return f()
	}
	done := make(chan error)
	go func() { done <- r.user.Do(f) }()
	return <-done
}

func (k *keeper) terms() (_ []byte, err error) {
	t := terms{Limits: k.policy.Limits, Mode: k.order.Mode, Capture: k.Capture, Artifacts: k.Artifacts, Guest: k.Guest}
	if t.OnDisk = k.policy.FS.Workspace != profiles.Review; k.own != nil {
		t.OnDisk = !k.own.inStorage
	}
	if k.fork != nil {
		t.Mode = k.fork.Mode
	}
	if k.image != nil {
		t.Image = k.image.Pin()
	}
	if t.Policy, err = k.policy.Store(); err != nil {
		return nil, err
	}
	return exactjson.Marshal(&t)
}
