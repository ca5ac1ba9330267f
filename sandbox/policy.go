//go:build linux

package sandbox

import (
	"cmp"
	"os"
	"path/filepath"

	"github.com/kvitto/kvitto/profiles"
	"github.com/kvitto/kvitto/receipt"
)

func (r *run) resolvePolicy() (err error) {
	if r.Workspace, err = filepath.Abs(cmp.Or(r.Workspace, ".")); err != nil {
		return receipt.Errorf("workspace", "cannot find the workspace: %w", err).WithHint("name it with --workspace")
	}
	r.policy, err = profiles.Resolve(profiles.Request{
		Profiles: r.Profiles, Overrides: r.Overrides, Workspace: r.Workspace, Home: r.user.Home,
		Config: r.dirs.Config, Environ: os.Environ(), Trusted: func() string { return r.dirs.Accepted(r.Workspace) },
	})
	return err
}
