//go:build linux

package sandbox

import (
	"github.com/kvitto/kvitto/internal/attempts"
	"github.com/kvitto/kvitto/internal/gateway"
	"github.com/kvitto/kvitto/observe"
	"github.com/kvitto/kvitto/receipt"
)

// observeAttempts readies the observer that needs no privilege. It listens once the walls are up.
func (r *run) observeAttempts() {
	r.attempts = attempts.New(attempts.Config{
		Journal: r.record.Journal(), Classes: r.policy.Observe.Classes, PromptExecs: len(r.policy.Commands.Deny) > 0,
		Foresee: r.box.Foresee, Witness: r.witness, Held: r.holder != nil,
	})
}

// observerOf names the observer of a class, for the receipt.
func (r *run) observerOf(class receipt.Class) string {
	switch {
	case class == receipt.Egress:
		return gateway.Name
	case r.Mode == UserMode:
		return attempts.Name
	}
	return observe.Name
}
