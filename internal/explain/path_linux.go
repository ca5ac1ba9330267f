package explain

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/kvitto/kvitto/internal/inert"
	"github.com/kvitto/kvitto/profiles"
	"github.com/kvitto/kvitto/receipt"
)

// Files answers for the paths of one planned run.
type Files struct {
	Policy          *profiles.Policy
	Workspace, Home string
	// Access is the plan's own word on an absolute path.
	Access func(path string) (access, rule, source string)
}

// Answer says what the command could do with a path, and why. It looks at the host with
// the rights of the calling thread.
func (f Files) Answer(spelt string) (*Answer, error) {
	path, err := filepath.Abs(spelt)
	if err != nil || spelt == "" {
		return nil, receipt.Errorf("usage", "%q is not a path that can be found", spelt).WithHint("give the whole path")
	}
	if f.Home != "" && strings.HasPrefix(spelt+"/", "~/") {
		path = filepath.Join(f.Home, spelt[1:])
	}
	a, source := &Answer{Path: path, Notes: []string{}}, ""
	a.Access, a.Denied, source = f.Access(path)
	a.Allowed = a.Access == "read" || a.Access == "write"
	a.Rule = f.rule(a, source)
	a.Reason, a.Flag = reason(a)
	if source == filepath.Join(f.Workspace, ".git") && a.Rule == nil {
		a.Notes = append(a.Notes, "it is in the workspace's repository")
	}
	lookAtHost(a)
	if _, err := os.Lstat(path); err != nil && strings.ContainsAny(spelt[1:], ".:") && (!strings.Contains(spelt, "/") || strings.Contains(spelt, "://")) {
		a.Notes = append(a.Notes, "to ask about a host, use --host")
	}
	return a, nil
}

// rule finds the rule behind an entry of the plan.
func (f Files) rule(a *Answer, source string) *profiles.Rule {
	keys := map[string][]string{
		"none": {"fs.hide"}, "kept": {"fs.keep"},
		"read": {"fs.read", "fs.read_if_present"}, "write": {"fs.write", "fs.sockets", "fs.devices"},
	}
	rules := f.Policy.Rules()
	if rule := find(rules, source, keys[a.Access]...); rule != nil || source != f.Workspace {
		return rule
	}
	return find(rules, f.Policy.FS.Workspace, "fs.workspace")
}

// reason returns the answer in words, and the flag that would allow more.
func reason(a *Answer) (words, flag string) {
	grant := func(flag string) string { return flag + " " + inert.Command([]string{a.Path}) }
	switch cmp.Or(a.Denied, a.Access) {
	case "write":
		return "readable and writable", ""
	case "fs.read_only":
		// A path that is granted both ways is read-only.
		if a.Rule != nil && a.Rule.Key == "fs.read" && a.Rule.Value == a.Path {
			return "read-only", ""
		}
		return "read-only", grant("--rw")
	case "fs.git":
		return "read-only, since git on the host obeys it", grant("--rw")
	case "fs.hidden":
		return "hidden; hiding wins over every grant", ""
	case "fs.protected":
		if a.Allowed {
			return "read-only, since it is kvitto's own", ""
		}
		return "hidden, since it is kvitto's own", ""
	case "kept":
		return "not granted; that place inside is the project's own, and is kept between runs", grant("--ro")
	case "private":
		return "not granted; that place inside is the run's own", grant("--ro")
	}
	return "not granted, so it does not exist inside", grant("--ro")
}

// lookAtHost adds what the policy cannot know: what is at the path, and whether the user
// may use it.
func lookAtHost(a *Answer) {
	note := func(text string) { a.Notes = append(a.Notes, text) }
	if real, err := filepath.EvalSymlinks(a.Path); err == nil && real != a.Path {
		note("on the host it leads to " + real)
		// What a link leads to is what needs the grant.
		a.Flag = strings.Replace(a.Flag, inert.Command([]string{a.Path}), inert.Command([]string{real}), 1)
	}
	info, err := os.Stat(a.Path)
	single := a.Rule != nil && (a.Rule.Key == "fs.sockets" || a.Rule.Key == "fs.devices")
	switch {
	case errors.Is(err, fs.ErrNotExist):
		note("it does not exist on the host, and only what exists at the start can be granted or hidden")
		a.Flag = ""
	case a.Denied == "fs.hidden" || a.Denied == "fs.protected":
	case err != nil || unix.Faccessat(unix.AT_FDCWD, a.Path, unix.R_OK, unix.AT_EACCESS) != nil:
		note("its permissions keep you from reading it, outside the sandbox too")
		a.Allowed, a.Flag = false, ""
	case info.Mode()&fs.ModeSocket != 0 && !single:
		note("to connect, a socket needs a grant of its own")
		a.Allowed, a.Flag = false, "--socket "+inert.Command([]string{a.Path})
	case info.Mode()&fs.ModeCharDevice != 0 && !a.Allowed:
		a.Flag = "--device " + inert.Command([]string{a.Path})
	}
}
