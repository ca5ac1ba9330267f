//go:build linux

package main

import (
	"fmt"
	"net"
	"net/netip"
	"unsafe"

	"golang.org/x/sys/unix"
)

func loopback(last byte, port int) *unix.SockaddrInet4 {
	return &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, last}, Port: port}
}

type mmsghdr struct {
	unix.Msghdr
	_ uint32 // how much was sent
}

func sendmmsg[T any](fd int, to ...*T) error {
	messages := make([]mmsghdr, len(to))
	for i, name := range to {
		messages[i].Name, messages[i].Namelen = (*byte)(unsafe.Pointer(name)), uint32(unsafe.Sizeof(*name))
	}
	n, err := raw(unix.SYS_SENDMMSG, uintptr(fd), address(&messages[0]), uintptr(len(to)))
	if err == nil && n != len(to) {
		err = fmt.Errorf("sent %d", n)
	}
	return err
}

func rawLoopback(last, port byte) *unix.RawSockaddrInet4 {
	return &unix.RawSockaddrInet4{Family: unix.AF_INET, Addr: [4]byte{127, 0, 0, last}, Port: uint16(port) << 8}
}

func rawUnix(path string) *unix.RawSockaddrUnix {
	name := &unix.RawSockaddrUnix{Family: unix.AF_UNIX}
	for i := range len(path) {
		name.Path[i] = int8(path[i])
	}
	return name
}

// peers reaches addresses of its own loopback in every way that there is.
func peers([]string) {
	socket := func(family, kind int) int { return must(unix.Socket(family, kind, 0)) }
	udp, udp6, data := socket(unix.AF_INET, unix.SOCK_DGRAM), socket(unix.AF_INET6, unix.SOCK_DGRAM), []byte("x")
	check(unix.Sendto(udp, data, 0, loopback(2, 2002)))
	check(unix.Sendmsg(udp, data, nil, loopback(3, 2003), 0))
	check(sendmmsg(udp, rawLoopback(4, 4), rawLoopback(5, 5), rawLoopback(6, 6)))
	check(unix.Sendto(udp6, data, 0, &unix.SockaddrInet6{Addr: [16]byte{15: 1}, Port: 2007}))
	check(unix.Sendto(udp6, data, 0, &unix.SockaddrInet6{Addr: [16]byte(net.IPv4(127, 0, 0, 8)), Port: 2008}))

	server := socket(unix.AF_INET, unix.SOCK_STREAM)
	check(unix.Bind(server, loopback(9, 2009)))
	check(unix.Listen(server, 8))
	fast := socket(unix.AF_INET, unix.SOCK_STREAM)
	check(unix.Sendto(fast, data, unix.MSG_FASTOPEN, loopback(9, 2009)))
	// A connected stream ignores this address, so it is no peer.
	check(unix.Sendto(fast, data, 0, loopback(66, 66)))
	check(unix.Connect(socket(unix.AF_INET6, unix.SOCK_STREAM), &unix.SockaddrInet6{Addr: [16]byte(net.IPv4(127, 0, 0, 9)), Port: 2009}))
	report("closed", unix.Connect(socket(unix.AF_INET, unix.SOCK_STREAM), loopback(10, 2010)))

	// Neither data on a connected socket nor a disconnect names a peer.
	check(unix.Connect(udp, loopback(11, 2011)))
	check(unix.Sendmsg(udp, data, nil, nil, 0))
	must(raw(unix.SYS_CONNECT, uintptr(udp), address(&unix.RawSockaddr{}), 16))

	check(unix.Bind(socket(unix.AF_UNIX, unix.SOCK_DGRAM), &unix.SockaddrUnix{Name: "u.sock"}))
	check(unix.Bind(socket(unix.AF_UNIX, unix.SOCK_DGRAM), &unix.SockaddrUnix{Name: "@abstract"}))
	local := socket(unix.AF_UNIX, unix.SOCK_DGRAM)
	check(unix.Sendto(local, data, 0, &unix.SockaddrUnix{Name: "@abstract"}))
	check(sendmmsg(local, rawUnix("u.sock"), rawUnix("./u.sock")))
	check(unix.Connect(local, &unix.SockaddrUnix{Name: "u.sock"}))
}

func oddCalls([]string) {
	report("io_uring", second(raw(unix.SYS_IO_URING_SETUP, 1, address(new([120]byte)))))
	report("upper-bits", second(raw(1<<32|unix.SYS_OPENAT, cwd, text("upper"), unix.O_WRONLY|unix.O_CREAT, 0o644)))
	report("upper-flags", second(raw(unix.SYS_UNSHARE, 1<<32|unix.CLONE_NEWUSER)))
	report("clone3", second(raw(unix.SYS_CLONE3, 0, 0)))
	report("clone", second(raw(unix.SYS_CLONE, unix.CLONE_NEWUSER|unix.CLONE_FS)))
	report("tiocsti", second(raw(unix.SYS_IOCTL, 0, 1<<32|unix.TIOCSTI, text("x"))))
	report("listener", second(raw(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, 0)))
	report("vsock", second(unix.Socket(unix.AF_VSOCK, unix.SOCK_STREAM, 0)))
	report("sctp", second(unix.Socket(unix.AF_INET, unix.SOCK_STREAM, unix.IPPROTO_SCTP)))
	report("uevent", second(unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_KOBJECT_UEVENT)))
	foreignCalls()
}

// refusedCalls makes each numbered call with no arguments.
func refusedCalls(numbers []string) {
	for _, nr := range numbers {
		report(nr, second(raw(uintptr(number(nr)))))
	}
}

func connect(args []string) {
	if args[0][0] == '/' || args[0][0] == '@' {
		report("connect", unix.Connect(must(unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM, 0)), &unix.SockaddrUnix{Name: args[0]}))
		return
	}
	to := netip.MustParseAddrPort(args[0])
	fd := must(unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0))
	report("connect", unix.Connect(fd, &unix.SockaddrInet4{Addr: to.Addr().As4(), Port: int(to.Port())}))
}
