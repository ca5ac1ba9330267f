//go:build linux

package inside

import (
	"net"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/kvitto/kvitto/enforce/internal/view"
)

var loopback = &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: 1}}

// isolateNetwork brings up loopback in the new namespace, and reads back that nothing
// else is up.
func isolateNetwork() error {
	handle, err := netlink.NewHandle(unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	defer handle.Close()
	if err := handle.LinkSetUp(loopback); err != nil {
		return err
	}
	links, err := handle.LinkList()
	if err != nil {
		return err
	}
	for _, link := range links {
		if up := link.Attrs().Flags&net.FlagUp != 0; up != (link.Attrs().Index == loopback.Index) {
			return notInEffect(nil)
		}
	}
	return unix.Sethostname([]byte(view.Hostname))
}

// socketCanary makes each call that a socket hook watches, and reports whether this host
// has IPv6. A hook that fires refuses the call; the observer tells whether it did.
func socketCanary() (ipv6 bool) {
	const discardPort = 9
	try := func(family int, loopback unix.Sockaddr) error {
		fd, err := unix.Socket(family, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			return err
		}
		_, _, _ = unix.Bind(fd, loopback), unix.Sendto(fd, nil, 0, loopback), unix.Connect(fd, loopback)
		return unix.Close(fd)
	}
	_ = try(unix.AF_INET, &unix.SockaddrInet4{Port: discardPort, Addr: [4]byte{127, 0, 0, 1}})
	return try(unix.AF_INET6, &unix.SockaddrInet6{Port: discardPort, Addr: [16]byte{15: 1}}) != unix.EAFNOSUPPORT //nolint:errorlint // A bare errno.
}
