//go:build fleet

package fleet

import (
	"syscall"
	"testing"

	"github.com/kvitto/kvitto/test/internal/served"
)

func TestAServersRecordsReachTheStore(t *testing.T) {
	r := join(t)
	s := served.Start(r.Host)
	c := s.Agent("a")
	run := c.Begin("POST /v1/runs", served.Object{"exec": served.Script("mkdir made")}).Exits(0).Sandbox
	r.awaitEmptyQueue()
	r.as("reader", 0, run, "query", "--agent", "spiffe://example.org/a", "--program", "mkdir")

	// One is sealed while the store is away, and one loses its keeper while the server is too.
	r.Must(r.server.Stop())
	late := c.Destroy(c.Create(nil)).ID
	crashed := c.Create(nil)
	s.Stop(syscall.SIGKILL)
	r.Must(syscall.Kill(s.Sandboxes()[0].Keeper, syscall.SIGKILL))
	r.Eventually("the keeper is gone", func() bool { return len(s.Sandboxes()) == 0 })
	r.Must(r.server.Start())
	s.Restart()
	r.awaitEmptyQueue()
	r.as("reader", 0, late, "query")
	r.as("reader", 0, crashed, "query", "--gaps")
	r.as("reader", 0, "records checked: 3; not verified: 0", "check")
	r.as("reader", 0, "no holes", "holes")
}
