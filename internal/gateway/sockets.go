//go:build linux

package gateway

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// side makes a non-blocking socket on the host, or at one end of the link.
type side func(family, kind int) (fd int, err error)

// host makes its sockets as the user, so that the host's firewall treats them as the user's.
func (c *Config) host(family, kind int) (fd int, err error) {
	err = c.User.Do(func() (err error) {
		fd, err = unix.Socket(family, kind|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
		return err
	})
	return fd, err
}

func (s side) socket(address netip.AddrPort, kind int) (*os.File, unix.Sockaddr, error) {
	family, raw := unix.AF_INET6, unix.Sockaddr(&unix.SockaddrInet6{Port: int(address.Port()), Addr: address.Addr().As16()})
	if address.Addr().Is4() {
		family, raw = unix.AF_INET, &unix.SockaddrInet4{Port: int(address.Port()), Addr: address.Addr().As4()}
	}
	fd, err := s(family, kind)
	if err != nil {
		return nil, nil, err
	}
	return os.NewFile(uintptr(fd), "socket"), raw, nil
}

func control(file *os.File, f func(fd int) error) error {
	raw, err := file.SyscallConn()
	if err != nil {
		return err
	}
	controlErr := raw.Control(func(fd uintptr) { err = f(int(fd)) })
	return errors.Join(controlErr, err)
}

func (s side) listen(address netip.AddrPort) (*net.TCPListener, error) {
	file, raw, err := s.socket(address, unix.SOCK_STREAM)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	err = control(file, func(fd int) error {
		if err := unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1); err != nil {
			return err
		}
		if err := unix.Bind(fd, raw); err != nil {
			return err
		}
		return unix.Listen(fd, mostConnections)
	})
	if err != nil {
		return nil, err
	}
	listener, err := net.FileListener(file)
	if err != nil {
		return nil, err
	}
	return listener.(*net.TCPListener), nil
}

func (s side) listenUDP(address netip.AddrPort) (*net.UDPConn, error) {
	file, raw, err := s.socket(address, unix.SOCK_DGRAM)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if err := control(file, func(fd int) error { return unix.Bind(fd, raw) }); err != nil {
		return nil, err
	}
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	return conn.(*net.UDPConn), nil
}

func (s side) connect(ctx context.Context, address netip.AddrPort) (*net.TCPConn, error) {
	file, to, err := s.socket(address, unix.SOCK_STREAM)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	defer context.AfterFunc(ctx, func() { _ = file.SetDeadline(time.Now()) })()
	raw, err := file.SyscallConn()
	if err != nil {
		return nil, err
	}
	// Called again, connect tells how the first call went.
	waited := raw.Write(func(fd uintptr) bool {
		err = unix.Connect(int(fd), to)
		return !errors.Is(err, unix.EINPROGRESS) && !errors.Is(err, unix.EALREADY) && !errors.Is(err, unix.EINTR)
	})
	if waited != nil {
		return nil, errors.Join(ctx.Err(), waited)
	} else if err != nil && !errors.Is(err, unix.EISCONN) {
		return nil, err
	}
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	return conn.(*net.TCPConn), nil
}

// dial tries the addresses in turn, without waiting long for one that is silent, and returns
// the first that answers.
func (s side) dial(ctx context.Context, addresses []netip.Addr, port uint16) (*net.TCPConn, error) {
	const headStart, patience = 250 * time.Millisecond, 30 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	type attempt struct {
		conn *net.TCPConn
		err  error
	}
	done := make(chan attempt)
	var failure error
	for running := 0; running > 0 || len(addresses) > 0; {
		var next <-chan time.Time
		if len(addresses) > 0 {
			go func(address netip.Addr) {
				conn, err := s.connect(ctx, netip.AddrPortFrom(address, port))
				done <- attempt{conn, err}
			}(addresses[0])
			running, addresses, next = running+1, addresses[1:], time.After(headStart)
		}
		select {
		case <-next:
		case a := <-done:
			if running--; a.err == nil {
				go func() {
					for range running {
						if late := <-done; late.err == nil {
							_ = late.conn.Close()
						}
					}
				}()
				return a.conn, nil
			}
			// That a host has no IPv6 says less than any other failure.
			if failure == nil || !lacksFamily(a.err) && !errors.Is(a.err, unix.ENETUNREACH) {
				failure = a.err
			}
		}
	}
	return nil, failure
}

func lacksFamily(err error) bool {
	return errors.Is(err, unix.EAFNOSUPPORT) || errors.Is(err, unix.EADDRNOTAVAIL)
}

// abort closes a connection with a reset, so that its peer cannot take that for the end of
// what was to come.
func abort(conn *net.TCPConn) {
	_, _ = conn.SetLinger(0), conn.Close()
}
