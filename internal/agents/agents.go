// Package agents finds a coding agent's profile, and the project that it is started in.
package agents

import (
	"strings"

	"github.com/kvitto/kvitto/profiles"
	"github.com/kvitto/kvitto/receipt"
)

// Find returns the built-in profile of the named agent.
func Find(name string) (*profiles.Builtin, error) {
	all, err := profiles.Builtins()
	if err != nil {
		return nil, err
	}
	var names []string
	for _, profile := range all {
		if profile.Agent == nil {
			continue
		}
		if profile.Name == name {
			return &profile, nil
		}
		names = append(names, profile.Name)
	}
	if name == "" {
		return nil, receipt.Errorf("usage", "name an agent").WithHint("the agents are %s", strings.Join(names, ", "))
	}
	return nil, receipt.Errorf("usage", "there is no agent %q", name).
		WithHint(`the agents are %s; for another, use "kvitto run --profile agent -- PROGRAM"`, strings.Join(names, ", "))
}
