//go:build linux

package enforce

// PlaceWorkspace says where a workspace of the sandbox's own lies: in a directory of the host's,
// or for "" in the sandbox's storage. The command starts at its top.
func (p *Plan) PlaceWorkspace(dir string) error {
	p.Dir = p.Workspace
	return p.view.PlaceWorkspace(dir)
}

// AddProgram is [Plan.AddFile] for a file that can be executed.
func (p *Plan) AddProgram(name string, image []byte) string { return p.view.AddProgram(name, image) }
