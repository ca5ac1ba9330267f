//go:build linux

package stdio

import (
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// lookEvery, in milliseconds, is how soon a change of mode or of the foreground job is noticed.
const lookEvery = 50

// Terminal stands between the caller's terminal and a private one of the sandbox's. The
// command never holds the caller's, so it cannot read what is typed for other programs.
//
// If stdin and stdout are both the terminal, the caller's is made raw and the private one
// does all the line editing. Otherwise the run may be part of a pipeline whose other
// programs use the terminal too, so the caller's is left as it is until the command asks
// for single keys.
type Terminal struct {
	outer, screen *os.File // to read and set, and to write
	device        uint64
	stdin, sole   bool // stdin is the terminal; so is stdout
	copyTo        io.Writer

	master *os.File
	quit   [2]int
	done   chan struct{}

	mu        sync.Mutex
	saved     *unix.Termios // the caller's mode, while the terminal is raw
	suspended bool
}

// terminalOf returns a stream's device, if it is a terminal.
func terminalOf(stream any) (*os.File, uint64) {
	f, ok := stream.(*os.File)
	if !ok || f == nil {
		return nil, 0
	}
	// This sees through /dev/tty.
	device, err := unix.IoctlGetUint32(Descriptor(f), unix.TIOCGDEV)
	if _, notMaster := unix.IoctlGetUint32(Descriptor(f), unix.TIOCGPTN); err != nil || notMaster == nil {
		return nil, 0
	}
	return f, uint64(device)
}

// findTerminal returns the first terminal among the streams, and which of them it is. It
// is used through the caller's own descriptors, and so with no more than their rights.
func findTerminal(c Config) (t *Terminal, is [3]bool) {
	for fd, stream := range []any{c.Stdin, c.Stdout, c.Stderr} {
		f, device := terminalOf(stream)
		if f != nil && t == nil {
			t = &Terminal{outer: f, screen: f, device: device}
		}
		// A terminal has one output, so its capture goes to the first stream on it.
		if is[fd] = f != nil && device == t.device; is[fd] && fd > 0 && (fd == 1 || !is[1]) {
			t.screen, t.copyTo = f, c.Copies[fd-1]
		}
	}
	if t != nil {
		t.stdin, t.sole = is[0], is[0] && is[1]
	}
	return t, is
}

// Connect gives the terminal the master side of the private one, and starts relaying.
func (s *Streams) Connect(master int) error {
	t := s.Terminal
	if err := unix.SetNonblock(master, true); err != nil {
		return errors.Join(err, unix.Close(master))
	}
	t.master = os.NewFile(uintptr(master), "terminal")
	mode, err := unix.IoctlGetTermios(Descriptor(t.outer), unix.TCGETS)
	if err != nil {
		return err
	}
	// A shell at its prompt, or a pager, has the terminal in a mode of its own.
	if !t.Foreground() || mode.Lflag&unix.ICANON == 0 {
		if mode, err = unix.IoctlGetTermios(master, unix.TCGETS); err != nil {
			return err
		}
	}
	if !t.sole {
		mode.Oflag &^= unix.OPOST // the caller's terminal does that
		if t.stdin {
			mode.Lflag &^= unix.ECHO // and has echoed the lines that it passes on
		}
	}
	if err := errors.Join(unix.IoctlSetTermios(master, unix.TCSETS, mode), unix.Pipe2(t.quit[:], unix.O_CLOEXEC)); err != nil {
		return err
	}
	t.Resize()
	t.done = make(chan struct{})
	t.adjust()
	go t.passKeys()
	r, err := startRelay(io.NopCloser(t.master), t.screen, t.copyTo)
	if err == nil {
		s.relays = append(s.relays, r)
	}
	return err
}

// Foreground reports whether this process is the job that the terminal's user types for.
// A terminal that does not control it has no jobs.
func (t *Terminal) Foreground() bool {
	group, err := unix.IoctlGetUint32(Descriptor(t.outer), unix.TIOCGPGRP)
	return err != nil || int(group) == unix.Getpgrp()
}

// Resize copies the size; the kernel tells the command.
func (t *Terminal) Resize() {
	if size, err := unix.IoctlGetWinsize(Descriptor(t.outer), unix.TIOCGWINSZ); err == nil {
		_ = unix.IoctlSetWinsize(Descriptor(t.master), unix.TIOCSWINSZ, size) // fails only once it is closed
	}
}

// adjust puts the caller's terminal in the mode that is now due, and reports whether what
// is typed there is for the command.
func (t *Terminal) adjust() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	fd := Descriptor(t.outer)
	outer, outerErr := unix.IoctlGetTermios(fd, unix.TCGETS)
	inner, innerErr := unix.IoctlGetTermios(Descriptor(t.master), unix.TCGETS)
	if t.suspended || outerErr != nil || innerErr != nil || !t.Foreground() {
		return false
	}
	if wantsKeys := t.sole || inner.Lflag&unix.ICANON == 0 || !t.stdin && inner.Lflag&unix.ECHO == 0; !wantsKeys {
		t.restore()
		return t.stdin && outer.Lflag&unix.ICANON != 0
	}
	if t.saved == nil {
		raw := *outer
		raw.Iflag &^= unix.IGNBRK | unix.BRKINT | unix.PARMRK | unix.ISTRIP | unix.INLCR | unix.IGNCR | unix.ICRNL | unix.IXON
		raw.Lflag &^= unix.ECHO | unix.ECHONL | unix.ICANON | unix.ISIG | unix.IEXTEN
		raw.Cc[unix.VMIN], raw.Cc[unix.VTIME] = 1, 0
		if t.sole {
			raw.Oflag &^= unix.OPOST
		}
		if unix.IoctlSetTermios(fd, unix.TCSETS, &raw) == nil {
			t.saved = outer
			t.Resize()
		}
	}
	return true
}

func (t *Terminal) restore() {
	if t.saved != nil && t.Foreground() {
		_ = unix.IoctlSetTermios(Descriptor(t.outer), unix.TCSETS, t.saved) // fails only after a hang-up
	}
	t.saved = nil
}

// Suspend gives the terminal back while the run is stopped, or takes it again.
func (t *Terminal) Suspend(suspended bool) {
	t.mu.Lock()
	if t.suspended = suspended; suspended {
		t.restore()
	}
	t.mu.Unlock()
	t.adjust()
}

func (t *Terminal) passKeys() {
	defer close(t.done)
	const endOfFile = 4 // Ctrl-D
	fd, keys := Descriptor(t.outer), make([]byte, 4096)
	for {
		watch := []unix.PollFd{{Fd: int32(t.quit[0]), Events: unix.POLLIN}, {Fd: -1, Events: unix.POLLIN}}
		if t.adjust() {
			watch[1].Fd = int32(fd)
		}
		_, _ = unix.Poll(watch, lookEvery) // after a signal, both are simply not ready
		if watch[0].Revents != 0 || watch[1].Revents&(unix.POLLHUP|unix.POLLERR) != 0 {
			return
		}
		if watch[1].Revents == 0 || !t.adjust() {
			continue
		}
		n, err := unix.Read(fd, keys)
		if n == 0 && err == nil {
			keys[0], n = endOfFile, 1
		} else if errors.Is(err, unix.EBADF) { // it is open only for writing
			return
		}
		if _, err := t.master.Write(keys[:max(n, 0)]); err != nil {
			return
		}
	}
}

// close ends the relaying and restores the caller's terminal.
func (t *Terminal) close() {
	if t.done != nil {
		_ = unix.Close(t.quit[1])
		_ = t.master.SetDeadline(time.Now()) // frees a write that the dead command never read
		<-t.done
		_ = unix.Close(t.quit[0])
		t.Suspend(true)
	}
	_ = t.master.Close()
}
