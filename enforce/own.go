//go:build linux

package enforce

import "github.com/kvitto/kvitto/enforce/internal/view"

// PlaceWorkspace says where a workspace of the sandbox's own lies: in a directory of the host's,
// or for "" in the sandbox's storage. The command starts at its top.
func (p *Plan) PlaceWorkspace(dir string) error {
	p.Dir = p.Workspace
	return p.view.PlaceWorkspace(dir)
}

// AddProgram is [Plan.AddFile] for a file that can be executed.
func (p *Plan) AddProgram(name string, image []byte) string { return p.view.AddProgram(name, image) }

// Writable returns the host's directories in which the command can write.
func (p *Plan) Writable() (dirs []string) {
	for _, e := range p.view.Entries() {
		switch {
		case !e.Writable || !e.Dir || e.Guard != "":
		case e.Kind == view.Bind:
			dirs = append(dirs, e.Path)
		case e.Kind == view.Kept:
			dirs = append(dirs, e.Content)
		}
	}
	return dirs
}
