//go:build linux

package sandbox

import (
	"testing"

	"github.com/kvitto/kvitto/profiles"
)

// A wrong guess breaks nothing: every run would only make its ring twice.
func TestTheGuessedRingIsTheDefaultOne(t *testing.T) {
	policy, err := profiles.Resolve(profiles.Request{Workspace: t.TempDir(), Home: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	if policy.Observe.Buffer != usualBuffer {
		t.Errorf("the default ring has %d bytes, and the guess %d", policy.Observe.Buffer, usualBuffer)
	}
}
