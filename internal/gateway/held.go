//go:build linux

package gateway

import "github.com/kvitto/kvitto/receipt"

// Count notes how many events of the class egress have begun so far.
func (g *Gateway) Count(seen map[receipt.Class]uint64) { seen[receipt.Egress] = g.log.seen.Load() }

// CatchUp journals the events that were waiting for the kernel's, which must have been shown to
// [Gateway.Witness] by now.
func (g *Gateway) CatchUp() {
	l := g.log
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range l.queue {
		l.identify(e.origin, true)
	}
	l.release(false)
	l.retryLate(false)
}

// Doubts tells of the connections that have waited in vain for the kernel's event so far.
func (g *Gateway) Doubts() map[receipt.Class]receipt.Gap {
	g.log.mu.Lock()
	defer g.log.mu.Unlock()
	if n := g.log.unwitnessed + uint64(len(g.log.late)); n > 0 {
		return map[receipt.Class]receipt.Gap{receipt.Net: {Reason: receipt.Unwitnessed, Count: &n}}
	}
	return nil
}
