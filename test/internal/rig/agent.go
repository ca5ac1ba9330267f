//go:build linux

package rig

// Agent returns "kvitto agent NAME ARGS", not started yet.
func (h *Host) Agent(name string, args ...string) *Run {
	r := h.Prepare()
	r.Cmd.Args = append([]string{Kvitto, "agent", name, "--record", r.Record}, args...)
	return r
}
