//go:build linux

// Package spell words the arguments of system calls as the journal does, for both observers.
package spell

import (
	"encoding/binary"
	"net/netip"

	"golang.org/x/sys/unix"
)

// openFlags holds the journal's flags for each combination of the four bits below, so
// that no event allocates them.
var (
	openFlagBits = [...]uint32{unix.O_CREAT, unix.O_TRUNC, unix.O_APPEND, unix.O_TMPFILE}
	openFlags    = func() (all [1 << len(openFlagBits)][]string) {
		for set := range all {
			for i, name := range []string{"create", "truncate", "append", "tmpfile"} {
				if set&(1<<i) != 0 {
					all[set] = append(all[set], name)
				}
			}
		}
		return all
	}()
)

// OpenFlags names the flags of an open. The result is shared, and must not be changed.
func OpenFlags(flags uint32) []string {
	set := 0
	for i, bits := range openFlagBits {
		if flags&bits == bits {
			set |= 1 << i
		}
	}
	return openFlags[set]
}

// Family returns that of a sockaddr, or -1 if it is too short to have one.
func Family(sockaddr []byte) int {
	if len(sockaddr) < 2 {
		return -1
	}
	return int(binary.NativeEndian.Uint16(sockaddr))
}

// IPAddress returns "" for any other sockaddr. It spells an IPv4-mapped address as the IPv4
// address that it reaches.
func IPAddress(sockaddr []byte) string {
	var ip netip.Addr
	switch {
	case Family(sockaddr) == unix.AF_INET && len(sockaddr) >= 8:
		ip = netip.AddrFrom4([4]byte(sockaddr[4:8]))
	case Family(sockaddr) == unix.AF_INET6 && len(sockaddr) >= 24:
		ip = netip.AddrFrom16([16]byte(sockaddr[8:24])).Unmap()
	default:
		return ""
	}
	return netip.AddrPortFrom(ip, binary.BigEndian.Uint16(sockaddr[2:])).String()
}
