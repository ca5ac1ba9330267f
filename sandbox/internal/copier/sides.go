//go:build linux

package copier

import (
	"encoding/binary"
	"errors"
	"io"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// chunk is the most that one call reads or writes.
const chunk = 128 << 10

// side is the system calls of a copy, on the host or in a sandbox.
type side interface {
	open(dir int, name string, flags int, mode uint32) (int, error)
	close(fd int) error
	stat(dir int, name string, flags int) (unix.Statx_t, error)
	statfs(fd int) (unix.Statfs_t, error)
	mkdir(dir int, name string, mode uint32) error
	symlink(target string, dir int, name string) error
	unlink(dir int, name string) error
	readlink(dir int, name string, into []byte) (int, error)
	list(fd int, into []byte) (int, error)
	read(fd int, into []byte) (int, error)
	write(fd int, from []byte) (int, error)
}

type host struct{}

func (host) open(dir int, name string, flags int, mode uint32) (int, error) {
	return unix.Openat(dir, name, flags|unix.O_CLOEXEC, mode)
}

func (host) stat(dir int, name string, flags int) (stat unix.Statx_t, err error) {
	err = unix.Statx(dir, name, flags, unix.STATX_BASIC_STATS, &stat)
	return stat, err
}

func (host) statfs(fd int) (disk unix.Statfs_t, err error) {
	err = unix.Fstatfs(fd, &disk)
	return disk, err
}

func (host) close(fd int) error                            { return unix.Close(fd) }
func (host) mkdir(dir int, name string, mode uint32) error { return unix.Mkdirat(dir, name, mode) }
func (host) symlink(target string, dir int, name string) error {
	return unix.Symlinkat(target, dir, name)
}
func (host) unlink(dir int, name string) error      { return unix.Unlinkat(dir, name, 0) }
func (host) list(fd int, into []byte) (int, error)  { return unix.Getdents(fd, into) }
func (host) read(fd int, into []byte) (int, error)  { return unix.Read(fd, into) }
func (host) write(fd int, from []byte) (int, error) { return unix.Write(fd, from) }

func (host) readlink(dir int, name string, into []byte) (int, error) {
	return unix.Readlinkat(dir, name, into)
}

// ErrLost is returned once the program has stopped answering, or has answered nonsense.
var ErrLost = errors.New("the process that made the copy was ended")

// Inside is a sandbox's files, as a running [Program] reaches them. Relative paths start where
// that was started.
type Inside struct {
	conn    io.ReadWriter
	message []byte
}

// New takes the other end of the program's descriptor 0.
func New(conn io.ReadWriter) *Inside { return &Inside{conn: conn} }

// filled is an argument that the call writes to.
type filled []byte

// call has one system call made. Its arguments are ints, strings, bytes and at most one filled.
func (in *Inside) call(nr int, args ...any) (int, error) {
	message, into := in.message[:0], filled(nil)
	message = append(message, make([]byte, data)...)
	put := func(at, value int) { binary.LittleEndian.PutUint64(message[at:], uint64(value)) }
	for i, arg := range args {
		if buffer, ok := arg.(filled); ok {
			into = buffer
			put(arguments+8*i, bufferAt+data)
		}
	}
	for i, arg := range args {
		switch arg := arg.(type) {
		case int:
			put(arguments+8*i, arg)
		case []byte:
			put(arguments+8*i, bufferAt+len(message))
			message = append(message, arg...)
		case string:
			if len(arg) >= unix.PathMax {
				return 0, unix.ENAMETOOLONG
			} else if strings.Contains(arg, "\x00") {
				return 0, unix.EINVAL
			}
			message = append(message, make([]byte, max(data+len(into)-len(message), 0))...)
			put(arguments+8*i, bufferAt+len(message))
			message = append(append(message, arg...), 0)
		}
	}
	put(requestSize, len(message))
	put(number, nr)
	put(replySize, data-result+len(into))
	in.message = message
	if _, err := in.conn.Write(message); err != nil {
		return 0, ErrLost
	}
	for _, part := range [][]byte{message[:data-result], into} {
		if _, err := io.ReadFull(in.conn, part); err != nil {
			return 0, ErrLost
		}
	}
	n := int(binary.LittleEndian.Uint64(message))
	if n < 0 {
		return 0, unix.Errno(-n)
	}
	return n, nil
}

// atMost checks a count of bytes.
func atMost(limit, n int, err error) (int, error) {
	if n > limit {
		return 0, ErrLost
	}
	return n, err
}

func (in *Inside) open(dir int, name string, flags int, mode uint32) (int, error) {
	return in.call(unix.SYS_OPENAT, dir, name, flags, int(mode))
}

func (in *Inside) close(fd int) error {
	_, err := in.call(unix.SYS_CLOSE, fd)
	return err
}

func (in *Inside) stat(dir int, name string, flags int) (stat unix.Statx_t, err error) {
	_, err = in.call(unix.SYS_STATX, dir, name, flags, unix.STATX_BASIC_STATS, filled(unsafe.Slice((*byte)(unsafe.Pointer(&stat)), unsafe.Sizeof(stat))))
	return stat, err
}

func (in *Inside) statfs(fd int) (disk unix.Statfs_t, err error) {
	_, err = in.call(unix.SYS_FSTATFS, fd, filled(unsafe.Slice((*byte)(unsafe.Pointer(&disk)), unsafe.Sizeof(disk))))
	return disk, err
}

func (in *Inside) mkdir(dir int, name string, mode uint32) error {
	_, err := in.call(unix.SYS_MKDIRAT, dir, name, int(mode))
	return err
}

func (in *Inside) symlink(target string, dir int, name string) error {
	_, err := in.call(unix.SYS_SYMLINKAT, target, dir, name)
	return err
}

func (in *Inside) unlink(dir int, name string) error {
	_, err := in.call(unix.SYS_UNLINKAT, dir, name, 0)
	return err
}

func (in *Inside) readlink(dir int, name string, into []byte) (int, error) {
	n, err := in.call(unix.SYS_READLINKAT, dir, name, filled(into), len(into))
	return atMost(len(into), n, err)
}

func (in *Inside) list(fd int, into []byte) (int, error) {
	n, err := in.call(unix.SYS_GETDENTS64, fd, filled(into), len(into))
	return atMost(len(into), n, err)
}

func (in *Inside) read(fd int, into []byte) (int, error) {
	n, err := in.call(unix.SYS_READ, fd, filled(into), len(into))
	return atMost(len(into), n, err)
}

func (in *Inside) write(fd int, from []byte) (int, error) {
	n, err := in.call(unix.SYS_WRITE, fd, from, len(from))
	return atMost(len(from), n, err)
}
