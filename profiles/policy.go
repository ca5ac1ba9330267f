// Package profiles turns profiles and flags into the policy of a run.
//
// A [Layer] is what one profile file, or the command line, asks for. [Resolve] stacks the
// layers: lists unite and later scalars win. The result is a [Policy], in which every
// path is absolute and every value is checked. Whether the paths exist is not decided
// here.
package profiles

import (
	"slices"
	"strings"

	"github.com/kvitto/kvitto/internal/exactjson"
	"github.com/kvitto/kvitto/internal/redact"
	"github.com/kvitto/kvitto/receipt"
)

// Policy is what a run is allowed and how it is watched. It is the content of policy.json.
type Policy struct {
	Schema   string   `json:"schema"`
	Profiles []string `json:"profiles"`
	FS       FS       `json:"fs"`
	Net      Net      `json:"net"`
	Env      Env      `json:"env"`
	Limits   Limits   `json:"limits"`
	Observe  Observe  `json:"observe"`
	Redact   Redact   `json:"redact"`
}

// FS lists the host paths that exist inside, beside the workspace.
type FS struct {
	Read  []string `json:"read" toml:"read"`
	Write []string `json:"write" toml:"write"`
	// ReadIfPresent is like Read, but a path may be missing, and may hold wildcards.
	ReadIfPresent []string `json:"read_if_present" toml:"read_if_present"`
}

// Net says what the command can reach.
type Net struct {
	Mode string `json:"mode" toml:"mode"` // NoNetwork or HostNetwork
}

// The network modes.
const (
	NoNetwork   = "none" // a loopback interface of its own and nothing else
	HostNetwork = "host" // all that the host can reach
)

// Env is the command's environment, beside PATH, HOME, USER, LOGNAME and PWD.
type Env struct {
	Pass     []string `json:"pass"` // names, or prefixes that end in *
	Set      []string `json:"set"`  // NAME=VALUE, sorted
	Redacted bool     `json:"redacted,omitempty"`
}

// Observe says what is watched, and what happens when the watching falls behind.
type Observe struct {
	Classes    []receipt.Class `json:"classes"`
	Require    []receipt.Class `json:"require"`
	Buffer     int64           `json:"buffer"`      // bytes; a power of two
	OnOverflow string          `json:"on_overflow"` // Pause or Drop
	Changes    bool            `json:"changes"`
}

// What to do when events come faster than they are journaled.
const (
	Pause = "pause"
	Drop  = "drop"
)

// Redact adds to what is removed from the record.
type Redact struct {
	Patterns []string `json:"patterns" toml:"patterns"` // regular expressions, in Go's syntax
}

// Environ returns the variables that the policy passes from host, and those it sets.
func (p *Policy) Environ(host []string) []string {
	var env []string
	for _, entry := range host {
		name, _, _ := strings.Cut(entry, "=")
		passed := slices.ContainsFunc(p.Env.Pass, func(rule string) bool {
			prefix, wild := strings.CutSuffix(rule, "*")
			return rule == name || wild && strings.HasPrefix(name, prefix)
		})
		set := slices.ContainsFunc(p.Env.Set, func(s string) bool { return strings.HasPrefix(s, name+"=") })
		if passed && !set {
			env = append(env, entry)
		}
	}
	return append(env, p.Env.Set...)
}

// Marshal returns the policy as a record keeps it: with secrets removed, and with a mark
// for each redaction pattern, since a pattern may spell out the secret that it hides.
func (p *Policy) Marshal() ([]byte, error) {
	patterns, err := p.Redact.Compile()
	if err != nil {
		return nil, err
	}
	redactor := redact.New(nil, patterns)
	c := *p
	c.Env.Set = slices.Clone(p.Env.Set)
	for i, entry := range c.Env.Set {
		name, value, _ := strings.Cut(entry, "=")
		clean := redactor.Text(value)
		if redact.IsSecretName(name) && value != "" {
			clean = redact.Mark
		}
		c.Env.Set[i] = name + "=" + clean
		c.Env.Redacted = c.Env.Redacted || clean != value
	}
	c.Redact.Patterns = slices.Repeat([]string{redact.Mark}, len(patterns))
	return exactjson.Marshal(&c)
}
