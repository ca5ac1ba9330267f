//go:build linux

package gateway

import (
	"net/netip"
	"sync"
)

// mostNames bounds the names that one run can look up under its wildcards.
const mostNames = 65536

// names gives each allowed name an address of its own for the whole run, so that a connection's
// address tells which name it is for.
type names struct {
	mu        sync.RWMutex
	last      netip.Addr
	addresses map[string]netip.Addr
	byAddress map[netip.Addr]string
}

// newNames leaves the pool's first 256 addresses to the link itself.
func newNames(pool netip.Prefix) *names {
	first := pool.Addr().As4()
	first[2]++
	return &names{last: netip.AddrFrom4(first), addresses: map[string]netip.Addr{}, byAddress: map[netip.Addr]string{}}
}

func (n *names) addressOf(name string) (netip.Addr, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if address, known := n.addresses[name]; known {
		return address, nil
	} else if len(n.addresses) >= mostNames {
		return address, refusal(overLimit)
	}
	// Some programs take an address that ends in 0 or 255 for a network's.
	for n.last = n.last.Next(); n.last.As4()[3] == 0 || n.last.As4()[3] == 255; {
		n.last = n.last.Next()
	}
	n.addresses[name], n.byAddress[n.last] = n.last, name
	return n.last, nil
}

func (n *names) nameOf(address netip.Addr) (name string, ok bool) {
	n.mu.RLock()
	defer n.mu.RUnlock()
	name, ok = n.byAddress[address]
	return name, ok
}
