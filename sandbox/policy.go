//go:build linux

package sandbox

import "github.com/kvitto/kvitto/profiles"

func (r *run) resolvePolicy() error {
	if r.fork != nil {
		return r.inheritPolicy()
	}
	req, err := r.dirs.Request(r.Workspace, r.home())
	if err != nil {
		return err
	}
	r.Workspace, req.Profiles, req.Overrides = req.Workspace, r.Profiles, r.Overrides
	req.OwnWorkspace = r.own != nil
	if r.policy, err = profiles.Resolve(req); err != nil {
		return err
	}
	return r.admitGuest()
}
