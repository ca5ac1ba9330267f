//go:build linux

package sandbox

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kvitto/kvitto/enforce"
	"github.com/kvitto/kvitto/internal/attempts"
	"github.com/kvitto/kvitto/internal/attest"
	"github.com/kvitto/kvitto/internal/caller"
	"github.com/kvitto/kvitto/internal/changes"
	"github.com/kvitto/kvitto/internal/gateway"
	"github.com/kvitto/kvitto/internal/images"
	"github.com/kvitto/kvitto/internal/probes"
	"github.com/kvitto/kvitto/internal/recorder"
	"github.com/kvitto/kvitto/internal/redact"
	"github.com/kvitto/kvitto/internal/state"
	"github.com/kvitto/kvitto/internal/tracing"
	"github.com/kvitto/kvitto/internal/tripwire"
	"github.com/kvitto/kvitto/internal/version"
	"github.com/kvitto/kvitto/loader"
	"github.com/kvitto/kvitto/observe"
	"github.com/kvitto/kvitto/profiles"
	"github.com/kvitto/kvitto/receipt"
)

// run is the state of one call of Run. Each step fills in the fields after the last's.
type run struct {
	Config
	ctx context.Context
	id  string

	user    *caller.User
	dirs    state.Dirs
	policy  *profiles.Policy
	image   *images.Image // nil without one
	plan    *enforce.Plan
	gateway *gateway.Gateway // nil without one
	secrets []string         // what the record must not hold
	attest  *attest.Run
	slot    *state.Slot
	record  *receipt.Writer
	receipt *receipt.Receipt

	model    *changes.Model
	review   *underReview // nil unless the workspace is
	rules    *tripwire.Commands
	obeyed   *tripwire.Obeyed
	ahead    *headStart // nil once it has been caught up with
	box      *enforce.Box
	probes   *loader.Preparation // nil unless this process observes with eBPF
	observer *observe.Observer
	attempts *attempts.Observer // in its place in user mode
	recorder *recorder.Session  // nil in the other modes

	unmapping sync.WaitGroup // of the ring, which goes on while the record is sealed

	deadline    <-chan time.Time // nil without a wall limit
	interrupted unix.Signal      // the last that was passed on
	failure     *receipt.Error   // the first error that makes the exit code 125
}

// resolve checks the input and opens the record. If it fails, it leaves no record.
// early, if set, is called once the policy and the mode are known.
func resolve(ctx context.Context, c Config, early func(*run)) (_ *run, err error) {
	started := time.Now()
	r := &run{Config: c, ctx: ctx, id: state.NewID(started)}
	if len(c.Argv) == 0 || c.Argv[0] == "" || strings.Contains(strings.Join(c.Argv, ""), "\x00") {
		return nil, receipt.Errorf("usage", "there is no command to run").WithHint("for example: kvitto run -- make")
	}
	if c.Trace != nil && !c.Trace.Valid() {
		return nil, receipt.Errorf("usage", "the trace's ids are malformed").WithHint("a trace id has 32 hex digits, and a span id 16")
	}
	go probes.Digest() // it also makes the table of calls, and the probes cannot be found without it
	if r.user, err = caller.Current(); err != nil {
		return nil, err
	}
	if r.dirs, err = state.For(r.user.Home); err != nil {
		return nil, err
	}
	if err := r.user.Do(r.resolvePolicy); err != nil {
		return nil, err
	}
	if r.rules, err = tripwire.NewCommands(r.policy); err != nil {
		return nil, err
	}
	// Before the recorder is dialled and the probes are loaded, since it can take minutes.
	if err := r.obtainImage(); err != nil {
		return nil, err
	}
	if err := r.chooseMode(); err != nil {
		r.releaseImage()
		return nil, err
	}
	if r.Mode == RootMode && len(r.kernelClasses()) > 0 {
		r.probes = loader.Prepare(uint32(r.policy.Observe.Buffer))
	}
	if early != nil {
		early(r)
	}
	defer func() {
		if err != nil {
			r.hangUp()
			_ = r.release() // the first error is the cause
			r.unmapping.Wait()
		}
	}()
	if err := r.user.Do(r.resolvePlan); err != nil {
		return nil, errors.Join(err, r.discard())
	}
	if err := r.prepareGateway(); err != nil {
		return nil, errors.Join(err, r.discard())
	}
	r.describe(started)
	if err := r.user.Do(r.openRecord); err != nil {
		return nil, errors.Join(err, r.discard())
	}
	return r, nil
}

func (r *run) resolvePlan() (err error) {
	cwd, _ := os.Getwd() // if it is gone, the command starts at the top of the workspace
	if r.plan, err = enforce.NewPlan(r.policy, r.root(), r.runsAs(), r.Workspace, cwd); err != nil {
		return err
	}
	if err := r.checkReview(); err != nil {
		return err
	}
	onHost, err := r.furnish()
	if err != nil {
		return err
	}
	r.attest, err = attest.Prepare(r.dirs, attest.Request{
		Key: r.Key, Workspace: onHost, Artifacts: r.Artifacts, Agent: r.Agent, Labels: r.Labels,
	})
	if err != nil {
		return err
	}
	// Only now, when a variable that held the key is gone from it.
	r.plan.SetEnvironment(tracing.WithoutHeaders(os.Environ(), r.policy.Env.Pass))
	r.plan.Env = tracing.Pass(r.plan.Env, r.policy.Env.Set, r.Trace)
	r.secrets = secretsIn(r.callersEnv())
	return nil
}

func (r *run) describe(started time.Time) {
	var host unix.Utsname
	_ = unix.Uname(&host) // it cannot fail with a good pointer
	r.receipt = &receipt.Receipt{
		ID:        r.id,
		Command:   receipt.Command{Argv: r.Argv, Cwd: r.plan.Dir},
		Workspace: receipt.Workspace{Path: r.plan.Workspace},
		Image:     r.describeImage(),
		Fork:      r.describeFork(),
		Identity:  receipt.Identity{UID: r.runsAs().UID, Mode: r.Mode},
		Trace:     r.Trace,
		Started:   started.UTC(),
		Host:      receipt.Host{Name: unix.ByteSliceToString(host.Nodename[:]), Kernel: unix.ByteSliceToString(host.Release[:]), Arch: runtime.GOARCH},
		Build:     receipt.Build{Version: version.String(), Go: runtime.Version(), Probes: probes.Digest()},
		Policy:    receipt.PolicyRef{Profiles: r.policy.Profiles},

		Containment: receipt.NotStarted,
		Applied:     receipt.Applied{Limits: r.limits(false)},
		Outcome:     receipt.Outcome{Kind: receipt.NeverStarted},
	}
	if r.attest.Describe(r.receipt); r.own != nil {
		r.receipt.Workspace.Commit = nil // it would be that of a repository around the state directory
	}
	if r.recorder != nil {
		r.receipt.ID = r.recorder.ID
	}
}

func (r *run) limits(raised bool) (all []receipt.Limit) {
	for _, key := range profiles.LimitKeys() {
		if requested, ok := r.policy.Limits.Requested[key]; ok {
			all = append(all, receipt.Limit{Key: key, Requested: requested, Applied: raised && r.box.Applies(key)})
		}
	}
	return all
}

func (r *run) openRecord() (err error) {
	opts := receipt.Options{JournalLimit: r.policy.Limits.Journal, Secrets: r.secrets, OnEvent: r.OnEvent, Held: r.holder != nil}
	if r.recorder != nil {
		opts.Relay = r.recorder.Append
	}
	if opts.Policy, err = r.policy.Marshal(); err != nil {
		return err
	}
	if opts.Patterns, err = r.policy.Redact.Compile(); err != nil {
		return err
	}
	if r.Record != "" {
		if r.Record, err = filepath.Abs(r.Record); err != nil {
			return err
		}
	}
	if r.slot, err = r.dirs.Claim(r.receipt.ID, r.Record); err != nil {
		return err
	}
	if r.record, err = receipt.Create(r.slot.Dir, opts); err != nil {
		return recordError(r.slot.Dir, err)
	}
	for _, class := range r.policy.Observe.Classes {
		r.record.Journal().Watch(class, r.observerOf(class))
	}
	for _, own := range r.ownFiles() {
		if err := r.plan.Hide(own.path, own.what); err != nil {
			return err
		}
	}
	if r.recorder != nil {
		return r.beginRecorded()
	}
	return nil
}

func recordError(dir string, err error) error {
	return receipt.Errorf("record", "cannot write the record in %s: %w", dir, err).
		WithHint("--record takes a new or empty directory that you can write, on a disk with room")
}

type ownFile struct{ path, what string }

// ownFiles are what the command must neither read nor change.
func (r *run) ownFiles() []ownFile {
	all := []ownFile{{r.dirs.State, "kvitto's state directory"}, {r.dirs.Config, "kvitto's configuration"}, {r.slot.Dir, "the record"}}
	if r.attest.KeyFile != "" {
		all = append(all, ownFile{r.attest.KeyFile, "the signing key"})
	}
	return all
}

// secretsIn returns the values of the variables whose names say that they are secret.
func secretsIn(env []string) (values []string) {
	for _, entry := range env {
		if name, value, _ := strings.Cut(entry, "="); redact.IsSecretName(name) {
			values = append(values, value)
		}
	}
	return values
}

func (r *run) discardProbes() error {
	if r.probes == nil {
		return nil
	}
	return r.probes.Discard()
}

// discard takes away a record that no run came of.
func (r *run) discard() error {
	return r.user.Do(func() (err error) {
		if r.record != nil {
			err = r.record.Discard()
		}
		if r.slot != nil {
			err = errors.Join(err, r.slot.Undo())
		}
		if r.attest != nil {
			err = errors.Join(err, r.attest.Close())
		}
		return err
	})
}
