package profiles

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kvitto/kvitto/receipt"
)

// host is a throwaway directory that holds home, ws and config. In all text, ROOT stands for it.
type host struct {
	*testing.T
	Request
	root, accepted string
}

// newHost makes the files, all executable. One whose text starts with "-> " is a link.
func newHost(t *testing.T, files map[string]string) *host {
	h := &host{T: t, root: realPath(t.TempDir())}
	h.Request = Request{Workspace: h.root + "/ws", Home: h.root + "/home", Config: h.root + "/config", Trusted: func() string { return h.accepted }}
	h.must(errors.Join(os.Mkdir(h.Workspace, 0o700), os.Mkdir(h.Home, 0o700)))
	t.Chdir(h.Workspace)
	for name, text := range files {
		h.write(name, text)
	}
	return h
}

func (h *host) must(err error) {
	h.Helper()
	if err != nil {
		h.Fatal(err)
	}
}

func (h *host) expand(text string) string { return strings.ReplaceAll(text, "ROOT", h.root) }

func (h *host) write(name, text string) {
	h.Helper()
	path := filepath.Join(h.root, name)
	h.must(errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.RemoveAll(path)))
	if target, ok := strings.CutPrefix(h.expand(text), "-> "); ok {
		h.must(os.Symlink(target, path))
	} else {
		h.must(os.WriteFile(path, []byte(h.expand(text)), 0o700))
	}
}

func (h *host) env(entries ...string) *host {
	for _, entry := range entries {
		h.Environ = append(h.Environ, h.expand(entry))
	}
	return h
}

func (h *host) trust() {
	h.Helper()
	p, err := Propose(h.Request)
	h.must(err)
	h.accepted = p.Digest
}

// listing is a policy's rules as "KEY VALUE" and its notes, one a line.
type listing struct {
	*host
	lines []string
}

func (h *host) resolve(profiles ...string) listing {
	h.Helper()
	h.Profiles = profiles
	p, err := Resolve(h.Request)
	h.must(err)
	l := listing{h, p.Notes()}
	for _, rule := range p.rules {
		l.lines = append(l.lines, rule.Key+" "+rule.Value)
	}
	return l
}

func (l listing) String() string {
	return strings.ReplaceAll(strings.Join(l.lines, "\n"), l.root, "ROOT")
}

func (l listing) has(lines ...string) listing {
	l.Helper()
	for _, line := range lines {
		if !slices.Contains(l.lines, l.expand(line)) {
			l.Errorf("%q is missing from\n%s", line, l)
		}
	}
	return l
}

func (l listing) lacks(texts ...string) listing {
	l.Helper()
	for _, text := range texts {
		if strings.Contains(l.String()+"\n", text) {
			l.Errorf("%q is in\n%s", text, l)
		}
	}
	return l
}

func (h *host) refuses(want string, profiles ...string) {
	h.Helper()
	h.Profiles = profiles
	_, err := Resolve(h.Request)
	if e, ok := errors.AsType[*receipt.Error](err); !ok || !strings.Contains(e.Message+"\n"+e.Hint, h.expand(want)) || e.Hint == "" {
		h.Errorf("got %#v, want %q and a hint", err, want)
	}
}
