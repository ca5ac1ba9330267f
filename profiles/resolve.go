package profiles

import (
	"cmp"
	"maps"
	"math/bits"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/kvitto/kvitto/internal/units"
	"github.com/kvitto/kvitto/receipt"
)

const (
	policySchema = "kvitto.policy/1"
	deepest      = 32 // levels of extends
	leastBuffer  = 64 << 10
	mostBuffer   = 1 << 30
)

// Request is what [Resolve] makes a policy of.
type Request struct {
	// Profiles are built-in names or files, in order. None means "tool".
	Profiles []string
	// Overrides is the last layer.
	Overrides Layer
	// Workspace and Home are absolute. Relative paths start at the first, and ~ is the second.
	Workspace, Home string
}

// Resolve reads the profiles and stacks them. Its errors are of type [*receipt.Error].
func Resolve(req Request) (*Policy, error) {
	if len(req.Profiles) == 0 {
		req.Profiles = []string{"tool"}
	}
	s := stack{done: map[string]bool{}, sum: Layer{Limits: map[string]any{}, Env: EnvLayer{Set: map[string]string{}}}}
	for _, profile := range slices.Concat([]string{"base"}, req.Profiles, req.Overrides.Extends) {
		if err := s.include(profile, nil); err != nil {
			return nil, err
		}
	}
	s.add(&req.Overrides)
	return s.policy(req)
}

// stack is the sum of the layers so far.
type stack struct {
	sum  Layer
	done map[string]bool // a profile that two others extend is added once
}

func (s *stack) include(profile string, through []string) error {
	key := identity(profile)
	circle := slices.ContainsFunc(through, func(earlier string) bool { return identity(earlier) == key })
	through = append(through, profile)
	switch {
	case circle:
		return receipt.Errorf("policy", "profiles extend each other in a circle: %s", strings.Join(through, " -> ")).
			WithHint("take one of them out of extends")
	case len(through) > deepest+1:
		return receipt.Errorf("policy", "%s: extends is nested deeper than the limit of %d", through[0], deepest).
			WithHint("list the profiles side by side in one extends")
	case s.done[key] && len(through) > 1:
		return nil
	}
	layer, err := load(profile)
	if err != nil {
		return err
	}
	for _, parent := range layer.Extends {
		if isFile(parent) && !filepath.IsAbs(parent) {
			parent = filepath.Dir(profile) + "/" + filepath.Clean(parent)
		}
		if err := s.include(parent, through); err != nil {
			return err
		}
	}
	s.done[key] = true
	s.add(layer)
	return nil
}

// identity is the same for a.toml, ./a.toml and the whole path.
func identity(profile string) string {
	if whole, err := filepath.Abs(profile); err == nil && isFile(profile) {
		return whole
	}
	return profile
}

func (s *stack) add(l *Layer) {
	sum := &s.sum
	sum.FS.Read = append(sum.FS.Read, l.FS.Read...)
	sum.FS.Write = append(sum.FS.Write, l.FS.Write...)
	sum.FS.ReadIfPresent = append(sum.FS.ReadIfPresent, l.FS.ReadIfPresent...)
	sum.Net.Mode = cmp.Or(l.Net.Mode, sum.Net.Mode)
	sum.Env.Pass = append(sum.Env.Pass, l.Env.Pass...)
	maps.Copy(sum.Env.Set, l.Env.Set)
	maps.Copy(sum.Limits, l.Limits)
	for _, class := range l.Observe.Classes {
		if sum.Observe.Classes = append(sum.Observe.Classes, class); class == "none" {
			sum.Observe.Classes = nil
		}
	}
	sum.Observe.Require = append(sum.Observe.Require, l.Observe.Require...)
	sum.Observe.Buffer = cmp.Or(l.Observe.Buffer, sum.Observe.Buffer)
	sum.Observe.OnOverflow = cmp.Or(l.Observe.OnOverflow, sum.Observe.OnOverflow)
	sum.Observe.Changes = cmp.Or(l.Observe.Changes, sum.Observe.Changes)
	sum.Redact.Patterns = append(sum.Redact.Patterns, l.Redact.Patterns...)
}

func (s *stack) policy(req Request) (p *Policy, err error) {
	p = &Policy{Schema: policySchema, Profiles: req.Profiles, Net: s.sum.Net, Redact: s.sum.Redact}
	if p.Net.Mode != NoNetwork && p.Net.Mode != HostNetwork {
		return nil, receipt.Errorf("usage", "there is no network mode %q", p.Net.Mode).WithHint("use --network none or --network host")
	}
	if p.FS, err = s.sum.FS.absolute(req); err != nil {
		return nil, err
	}
	if p.Env, err = s.sum.Env.resolve(); err != nil {
		return nil, err
	}
	if p.Observe, err = s.sum.Observe.resolve(); err != nil {
		return nil, err
	}
	if p.Limits, err = resolveLimits(s.sum.Limits); err != nil {
		return nil, err
	}
	if _, err := p.Redact.Compile(); err != nil {
		return nil, err
	}
	return p, nil
}

// unite returns the sorted members of list, each once, and never nil.
func unite(list []string) []string {
	return slices.Compact(append([]string{}, slices.Sorted(slices.Values(list))...))
}

func (fs FS) absolute(req Request) (FS, error) {
	for _, list := range []*[]string{&fs.Read, &fs.Write, &fs.ReadIfPresent} {
		for i, path := range *list {
			switch {
			case path == "" || strings.ContainsRune(path, 0):
				return fs, receipt.Errorf("usage", "%q is not a path", path).WithHint("look for an unset variable in --ro or --rw")
			case path == "~" || strings.HasPrefix(path, "~/"):
				if req.Home == "" {
					return fs, receipt.Errorf("usage", "%s: this user has no home directory", path).WithHint("give the whole path")
				}
				path = req.Home + path[1:]
			case path[0] == '~' || strings.HasPrefix(path, "$HOME") || strings.HasPrefix(path, "${"):
				return fs, receipt.Errorf("usage", "%s: variables and other users' homes are not expanded", path).
					WithHint("write ~/ or the whole path; for a file of that name, ./%s", path)
			case !filepath.IsAbs(path):
				path = req.Workspace + "/" + path
			}
			(*list)[i] = filepath.Clean(path)
		}
		*list = unite(*list)
	}
	return fs, nil
}

func (l EnvLayer) resolve() (Env, error) {
	var set []string
	for name, value := range l.Set {
		if strings.ContainsRune(value, 0) {
			return Env{}, receipt.Errorf("usage", "the value of %s holds a NUL byte", name).WithHint("a variable cannot hold one")
		}
		set = append(set, name+"="+value)
	}
	for _, name := range slices.AppendSeq(slices.Clone(l.Pass), maps.Keys(l.Set)) {
		if name == "" || strings.ContainsAny(name, "=\x00") {
			return Env{}, receipt.Errorf("usage", "%q is not the name of a variable", name).WithHint("use --env NAME or --env NAME=VALUE")
		}
	}
	return Env{Pass: unite(l.Pass), Set: unite(set)}, nil
}

func (l ObserveLayer) resolve() (o Observe, err error) {
	o = Observe{OnOverflow: l.OnOverflow, Changes: l.Changes != nil && *l.Changes}
	if o.OnOverflow != Pause && o.OnOverflow != Drop {
		return o, receipt.Errorf("usage", "%q is not a way to handle overflow", o.OnOverflow).
			WithHint("use --on-overflow pause or --on-overflow drop")
	}
	size, err := units.ParseSize(l.Buffer)
	if err != nil || size < leastBuffer || size > mostBuffer {
		return o, receipt.Errorf("usage", "the buffer must be a size from 64KiB to 1GiB, not %q", l.Buffer).
			WithHint("for example: --buffer 16MiB")
	}
	o.Buffer = 1 << bits.Len64(uint64(size-1))
	if o.Require, err = classes(l.Require); err != nil {
		return o, err
	}
	if len(l.Classes) == 0 && len(o.Require) > 0 {
		return o, receipt.Errorf("usage", "%s is required, but nothing is observed", o.Require[0]).
			WithHint("drop --observe none, or drop --require")
	}
	if o.Classes, err = classes(slices.Concat(l.Classes, l.Require)); err != nil {
		return o, err
	}
	if o.Changes && !slices.Contains(o.Classes, receipt.FSWrite) {
		return o, receipt.Errorf("usage", "--changes is held against fs.write, which is not observed").
			WithHint("drop --observe none, or drop --changes")
	}
	return o, nil
}

// classes returns the named classes, each once, in their usual order.
func classes(names []string) ([]receipt.Class, error) {
	if len(names) == 0 {
		return []receipt.Class{}, nil
	}
	named, err := receipt.ParseClasses(strings.Join(names, ","))
	return slices.DeleteFunc(receipt.Classes(), func(c receipt.Class) bool { return !slices.Contains(named, c) }), err
}

// Compile returns the patterns, ready to match.
func (r Redact) Compile() ([]*regexp.Regexp, error) {
	var all []*regexp.Regexp
	for _, pattern := range r.Patterns {
		re, err := regexp.Compile(pattern)
		if err != nil {
			return nil, receipt.Errorf("policy", "redact.patterns: %w", err).WithHint("patterns are regular expressions in Go's syntax")
		}
		all = append(all, re)
	}
	return all, nil
}
