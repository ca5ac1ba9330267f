package gate

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// peer is one entry of a net rule. Exactly one of its first three fields is set.
type peer struct {
	socket   string // a pattern for the path or @name of a Unix socket
	host     string
	networks []netip.Prefix
	port     uint16 // zero for any
}

func checkPeers(entries []string) *mistake {
	for _, entry := range entries {
		if _, ok := parsePeer(entry); !ok {
			return badValue("net", entry, "is not a peer",
				`for example "localhost", "10.0.0.0/8", "192.0.2.7:443", "[::1]:80", "api.example.com" or "/run/*.sock"`)
		}
	}
	return nil
}

func parsePeer(entry string) (p peer, ok bool) {
	if isSocket(entry) {
		return peer{socket: entry}, doublestar.ValidatePattern(entry)
	}
	host := strings.ToLower(entry)
	if i := strings.LastIndexByte(host, ':'); i > 0 && (host[i-1] == ']' || strings.Count(host, ":") == 1) {
		port, err := strconv.ParseUint(host[i+1:], 10, 16)
		if err != nil || port == 0 {
			return p, false
		}
		host, p.port = host[:i], uint16(port)
	}
	host = strings.TrimSuffix(strings.TrimPrefix(host, "["), "]")
	if address, err := netip.ParseAddr(host); err == nil {
		address = address.Unmap()
		p.networks = []netip.Prefix{netip.PrefixFrom(address, address.BitLen())}
		return p, true
	}
	if network, err := netip.ParsePrefix(host); err == nil {
		p.networks = []netip.Prefix{network}
		return p, !network.Addr().Is4In6()
	}
	switch host {
	case "*":
		p.networks = []netip.Prefix{netip.MustParsePrefix("0.0.0.0/0"), netip.MustParsePrefix("::/0")}
	case "localhost":
		p.networks = []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8"), netip.MustParsePrefix("::1/128")}
	default:
		p.host = host
		name := strings.TrimPrefix(host, "*.")
		return p, strings.Trim(name, "0123456789.") != "" && strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789._-") == ""
	}
	return p, true
}

func isSocket(name string) bool { return strings.HasPrefix(name, "/") || strings.HasPrefix(name, "@") }

func parsePeers(entries []string) (all []peer) {
	for _, entry := range entries {
		if p, ok := parsePeer(entry); ok {
			all = append(all, p)
		}
	}
	return all
}

// endpoint is the other end of a call: a Unix socket or an address.
type endpoint struct {
	socket  string
	address netip.AddrPort
}

func parseEndpoint(text string) (e endpoint, known bool) {
	if strings.HasPrefix(text, "@") {
		_, known = certain("/" + text)
		return endpoint{socket: text}, known
	}
	if strings.HasPrefix(text, "/") {
		e.socket, known = certain(text)
		return e, known
	}
	given, err := netip.ParseAddrPort(text)
	address := given.Addr().Unmap().WithZone("")
	// Linux takes a connection to the unspecified address for one to the loopback.
	if address == netip.IPv4Unspecified() {
		address = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	} else if address == netip.IPv6Unspecified() {
		address = netip.IPv6Loopback()
	}
	return endpoint{address: netip.AddrPortFrom(address, given.Port())}, err == nil
}

func (e endpoint) hasPortOf(p peer) bool { return p.port == 0 || p.port == e.address.Port() }

// is reports whether e is surely p.
func (e endpoint) is(p peer) bool {
	if e.socket != "" {
		return p.socket != "" && doublestar.MatchUnvalidated(p.socket, e.socket)
	}
	return e.hasPortOf(p) && slices.ContainsFunc(p.networks, func(n netip.Prefix) bool { return n.Contains(e.address.Addr()) })
}

// mayBe reports whether e could be the host that p names. The kernel sees addresses only,
// and what a name meant during the run cannot be looked up afterwards.
func (e endpoint) mayBe(p peer) bool {
	return p.host != "" && e.socket == "" && !e.address.Addr().IsLoopback() && e.hasPortOf(p)
}
