package profiles

import (
	"os"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/kvitto/kvitto/profiles/internal/toolchain"
	"github.com/kvitto/kvitto/receipt"
)

// hideGlob turns a gitignore-style pattern into an absolute glob.
func (req *Request) hideGlob(pattern string) (string, error) {
	body, negated := strings.CutPrefix(pattern, "!")
	trimmed := strings.TrimRight(body, "/")
	if trimmed != "" && trimmed != "~" && trimmed != "." && trimmed != ".." && !strings.Contains(trimmed, "/") {
		trimmed = "**/" + trimmed
	}
	dir, rest, err := req.anchor(trimmed)
	if err != nil {
		return "", err
	}
	glob := path.Join(toolchain.Escape(dir), rest)
	// With each part valid by itself, no bracket or brace spans directories.
	if glob == "/" || slices.ContainsFunc(strings.Split(rest, "/"), func(part string) bool { return !doublestar.ValidatePattern(part) }) {
		return "", receipt.Errorf("usage", "%q is not a pattern that can be hidden", pattern).
			WithHint(`close each [ and { before the next /, or put \ before it`)
	}
	if strings.HasSuffix(body, "/") {
		glob += "/"
	}
	if negated {
		glob = "!" + glob
	}
	return glob, nil
}

// atWorkspaceTop reads a first / as gitignore does, as the top of the workspace. It returns ""
// unless something there could match. Both readings are hidden, since either may be meant.
func (req *Request) atWorkspaceTop(pattern string) string {
	body := strings.TrimPrefix(pattern, "!")
	if !strings.HasPrefix(body, "/") {
		return ""
	}
	first, _, _ := strings.Cut(strings.TrimLeft(body, "/"), "/")
	entries, _ := os.ReadDir(req.Workspace) // one that cannot be read is refused later
	if !slices.ContainsFunc(entries, func(e os.DirEntry) bool { return doublestar.MatchUnvalidated(first, e.Name()) }) {
		return ""
	}
	glob, _ := req.hideGlob(strings.Replace(pattern, "/", "./", 1)) // it is as valid as the other reading
	return glob
}

func isNegation(glob string) bool { return strings.HasPrefix(glob, "!") }

// addHides takes one layer's patterns.
func (s *stack) addHides(src *source) error {
	var group []Rule
	for i, pattern := range src.FS.Hide {
		glob, err := s.req.hideGlob(pattern)
		if err == nil && i == 0 && isNegation(glob) {
			err = receipt.Errorf("usage", "%s has no pattern before it to make an exception from", pattern).
				WithHint("what another layer hides stays hidden; start from a profile that does not hide it")
		}
		if err != nil {
			return src.blame("fs.hide", pattern, err)
		}
		group = append(group, Rule{"fs.hide", glob, src.name})
		if anchored := s.req.atWorkspaceTop(pattern); anchored != "" {
			group = append(group, Rule{"fs.hide", anchored, src.name})
		}
	}
	s.hides = append(s.hides, group)
	return nil
}

// mergeHides makes one list, in which the last match wins, of every layer's. So that no
// layer takes back what another hides, those with exceptions come first, and an exception
// that could still reach an earlier layer's pattern is dropped.
func (s *stack) mergeHides() {
	var merged, plain []Rule
	for _, group := range s.hides {
		if !slices.ContainsFunc(group, func(r Rule) bool { return isNegation(r.Value) }) {
			plain = append(plain, group...)
			continue
		}
		earlier := merged
		for _, rule := range group {
			if other := reached(earlier, rule.Value); other != nil {
				s.note("%s: the exception %s is left out, since %s hides %s", rule.Layer, rule.Value, other.Layer, other.Value)
				continue
			}
			merged = append(merged, rule)
		}
	}
	s.rules = slices.Concat(s.rules, merged, plain)
}

// reached returns a pattern of which the glob, if it is an exception, might take back a match.
func reached(earlier []Rule, glob string) *Rule {
	if !isNegation(glob) {
		return nil
	}
	for i, rule := range slices.Backward(earlier) {
		if rule.Value == glob {
			break // all before it has that exception already
		}
		if !isNegation(rule.Value) && mayShareName(path.Base(rule.Value), path.Base(glob)) {
			return &earlier[i]
		}
	}
	return nil
}

// mayShareName is false only if no file name can match both patterns.
func mayShareName(a, b string) bool {
	const special = `*?[]{}\`
	switch {
	case !strings.ContainsAny(a, special):
		return doublestar.MatchUnvalidated(b, a)
	case !strings.ContainsAny(b, special):
		return doublestar.MatchUnvalidated(a, b)
	}
	endA, endB := a[strings.LastIndexAny(a, special)+1:], b[strings.LastIndexAny(b, special)+1:]
	return strings.HasSuffix(endA, endB) || strings.HasSuffix(endB, endA)
}
