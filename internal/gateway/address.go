//go:build linux

package gateway

import (
	"net"
	"net/netip"
	"slices"
)

func prefixes(texts ...string) (all []netip.Prefix) {
	for _, text := range texts {
		all = append(all, netip.MustParsePrefix(text))
	}
	return all
}

func inAny(ranges []netip.Prefix, address netip.Addr) bool {
	return slices.ContainsFunc(ranges, func(p netip.Prefix) bool { return p.Contains(address) })
}

// reach says what consent an address needs.
type reach int

const (
	public   reach = iota
	private        // a range, a pin, or consent for the name
	reserved       // a range or a pin: link-local, metadata, and all that is no host's
)

// ranges are those of IANA's special-purpose registries, and the clouds' metadata services
// that lie outside link-local.
type ranges struct{ metadata, private, reserved, global6, nat64, own []netip.Prefix }

func newRanges() *ranges {
	r := &ranges{
		metadata: prefixes("100.100.100.200/32", "168.63.129.16/32", "fd00:ec2::/32", "fd20:ce::254/128"),
		private:  prefixes("10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "198.18.0.0/15", "::1/128", "fc00::/7"),
		reserved: prefixes("0.0.0.0/8", "169.254.0.0/16", "192.0.0.0/24", "192.0.2.0/24", "192.88.99.0/24", "198.51.100.0/24",
			"203.0.113.0/24", "224.0.0.0/3", "2001::/23", "2001:db8::/32", "2002::/16", "3fff::/20"),
		global6: prefixes("2000::/3"),
		nat64:   prefixes("64:ff9b::/96"),
	}
	// A service that listens on all of the host's addresses is no less local for a public one.
	own, _ := net.InterfaceAddrs() // a host that will not tell has none that are known
	for _, a := range own {
		if p, err := netip.ParsePrefix(a.String()); err == nil {
			r.own = append(r.own, netip.PrefixFrom(p.Addr(), p.Addr().BitLen()))
		}
	}
	return r
}

func (r *ranges) reach(address netip.Addr) reach {
	address = address.Unmap()
	switch {
	case address.Zone() != "" || inAny(r.metadata, address) || inAny(r.reserved, address):
		return reserved
	case inAny(r.nat64, address):
		raw := address.As16()
		return r.reach(netip.AddrFrom4([4]byte(raw[12:])))
	case inAny(r.private, address):
		return private
	case !address.Is4() && !inAny(r.global6, address):
		return reserved
	case inAny(r.own, address):
		return private
	}
	return public
}
