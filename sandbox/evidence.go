//go:build linux

package sandbox

import (
	"slices"

	"github.com/kvitto/kvitto/receipt"
)

// missingEvidence says which required class can no longer be complete, if any.
func (r *run) missingEvidence() *receipt.Error {
	for _, class := range r.policy.Observe.Require {
		if reason, found := r.record.Journal().FirstGap(class); found {
			return evidenceError(class, reason)
		}
	}
	return nil
}

func evidenceError(class receipt.Class, reason receipt.Reason) *receipt.Error {
	why := reason.Explain()
	e := receipt.Errorf("evidence_lost", "%s is required and is not complete (%s): %s", class, reason, why.Meaning).WithHint("%s", why.Remedy)
	e.Retry = reason == receipt.RingFull || reason == receipt.ProbeSkipped || reason == receipt.HelperFailed
	return e
}

// checkCoverage holds the closed ledgers against what was required, and against the journal's limit.
func (r *run) checkCoverage() {
	capped := false
	for _, class := range receipt.Classes() {
		c := r.receipt.Coverage[class]
		capped = capped || c.Has(receipt.JournalCap)
		if c.Status != receipt.Complete && slices.Contains(r.policy.Observe.Require, class) {
			r.fail(evidenceError(class, c.Gaps[0].Reason))
		}
	}
	for i, limit := range r.receipt.Applied.Limits {
		if limit.Key == "journal" {
			r.receipt.Applied.Limits[i].Hit = &capped
		}
	}
}
