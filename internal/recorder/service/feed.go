//go:build linux

package service

import (
	"bufio"
	"encoding/gob"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kvitto/kvitto/internal/recorder/wire"
	"github.com/kvitto/kvitto/receipt"
)

const (
	// A notice waits for at most noticeWait, or until so many more, or so many bytes, have come.
	noticeWait                  = 20 * time.Millisecond
	mostNotices, mostNoticeText = 512, 256 << 10
)

// feed tells the supervisor of events, asks it about them, and has it write the journal. A
// supervisor that does not answer holds up its own run and nothing else: the tree is paused or
// its events are counted as lost.
type feed struct {
	conn *net.UnixConn

	mu      sync.Mutex
	out     *gob.Encoder
	in      *bufio.Reader
	notices []wire.Notice
	text    int
	timer   *time.Timer
	broken  bool
}

// newFeed also returns the supervisor's end.
func newFeed() (*feed, *os.File, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	theirs := os.NewFile(uintptr(pair[1]), "feed")
	conn, err := wire.Conn(os.NewFile(uintptr(pair[0]), "feed"))
	if err != nil {
		_ = theirs.Close()
		return nil, nil, err
	}
	f := &feed{conn: conn, out: gob.NewEncoder(conn), in: bufio.NewReader(conn)}
	f.timer = time.AfterFunc(time.Hour, func() { f.exchange(wire.Batch{}) })
	return f, theirs, nil
}

func (f *feed) close() {
	_ = f.conn.Close()
	f.timer.Stop()
}

// tell queues a notice, which with now is sent at once.
func (f *feed) tell(n wire.Notice, now bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.notices = append(f.notices, n)
	if e := n.Event; e != nil {
		f.text += len(e.Path) + len(e.To) + len(e.Target) + len(e.Host)
		for _, arg := range e.Argv {
			f.text += len(arg) + 16
		}
	}
	if now || len(f.notices) >= mostNotices || f.text >= mostNoticeText {
		f.send(wire.Batch{})
	} else if len(f.notices) == 1 {
		f.timer.Reset(noticeWait)
	}
}

// exchange sends the queued notices ahead of the batch's own.
func (f *feed) exchange(b wire.Batch) (wire.Answer, bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.send(b)
}

func (f *feed) send(b wire.Batch) (answer wire.Answer, ok bool) {
	b.Notices = append(f.notices, b.Notices...)
	if !f.broken && (b.Ask || len(b.Notices) > 0) {
		f.broken = f.out.Encode(&b) != nil || b.Ask && wire.Decode(f.in, &answer, wire.AtMost(wire.MostAnswer)) != nil
	}
	clear(b.Notices)
	f.notices, f.text = b.Notices[:0], 0
	return answer, !f.broken
}

// annotate lets the supervisor name the rule behind a failure, and the host behind an address.
// It can change nothing that the kernel said.
func (f *feed) annotate(e *receipt.Event, gateway bool) {
	answer, _ := f.exchange(wire.Batch{Notices: []wire.Notice{wire.NoticeOf(e, false)}, Ask: true})
	// A connection that has only begun may succeed, unless it leads to a gateway.
	if e.Denied == "" && e.Error != "" && (gateway || e.Error != "EINPROGRESS") {
		e.Denied = answer.Denied
	}
	if peer, err := netip.ParseAddrPort(e.Peer); gateway && err == nil && answer.Host != "" {
		e.Host, e.Port = answer.Host, int(peer.Port())
	}
}

// Write has the supervisor append lines to the journal's file. If it lies about having done so,
// the file will not have the digest that is signed.
func (f *feed) Write(lines []byte) (int, error) {
	switch answer, ok := f.exchange(wire.Batch{Lines: lines, Ask: true}); {
	case !ok:
		return 0, io.ErrClosedPipe
	case answer.Errno != 0:
		return min(max(answer.Written, 0), len(lines)), unix.Errno(answer.Errno)
	}
	return len(lines), nil
}
