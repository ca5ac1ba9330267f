//go:build linux

package stdio

import (
	"errors"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// A FIFO has a mode to change, and a datagram socket can be pointed at another peer.
func TestOnlyWhatLeadsNowhereElseIsPassedAsItIs(t *testing.T) {
	fifo := t.TempDir() + "/fifo"
	err := unix.Mkfifo(fifo, 0o600)
	named, openErr := unix.Open(fifo, unix.O_RDWR|unix.O_CLOEXEC, 0)
	stream, streamErr := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	datagram, datagramErr := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err := errors.Join(err, openErr, streamErr, datagramErr); err != nil {
		t.Fatal(err)
	}
	for fd, want := range map[int]fileKind{named: other, stream[0]: pipe, stream[1]: pipe, datagram[0]: other, datagram[1]: other} {
		f := os.NewFile(uintptr(fd), "")
		t.Cleanup(func() { _ = f.Close() })
		if got := classify(f); got != want {
			t.Errorf("descriptor %d is of the kind %d, want %d", fd, got, want)
		}
	}
}

func TestAFileThatIsOpenOnlyForWritingIsNotOpenedForReading(t *testing.T) {
	f, err := os.OpenFile(t.TempDir()+"/log", os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	if _, err := reopenReadOnly(f); err == nil || !strings.Contains(err.Error(), "not open for reading") {
		t.Errorf("got %v", err)
	}
}
