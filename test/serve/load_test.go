//go:build linux

package serve

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/kvitto/kvitto/receipt"
	"github.com/kvitto/kvitto/test/internal/served"
)

// execsEach is how many commands a client runs before it takes a new sandbox.
const execsEach = 20

// loader is one client. It retries, as a real one would, whatever gets no whole answer.
type loader struct {
	*served.Client
	done, retries *atomic.Int64
	// made has, for each sandbox, the directories whose making was answered.
	made map[string][]string
}

func (l *loader) insist(c *served.Client, route string, body any, read func(*served.Answer) error) (a *served.Answer) {
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(50 * time.Millisecond) {
		a, err := c.Open(route, body)
		if err == nil {
			if err = read(a); err == nil {
				return a
			}
		}
		if l.retries.Add(1); time.Now().After(deadline) {
			l.Fatalf("%s: %v", route, err)
		}
	}
}

func (l *loader) work(name string, execs int) {
	for first := 0; first < execs; first += execsEach {
		created := l.insist(l.Sending("Idempotency-Key", fmt.Sprint(name, first)), "POST /v1/sandboxes", object{"limits": object{"memory": "64MiB"}}, (*served.Answer).Read)
		if created.StatusCode >= 300 {
			l.Fatalf("%d %s", created.StatusCode, created.Data)
		}
		id := created.ID()
		for i := first; i < min(first+execsEach, execs); i++ {
			dir, e := fmt.Sprintf("/workspace/%s-%d", name, i), new(served.Exec)
			l.insist(l.Client, "POST /v1/sandboxes/"+id+"/execs", object{"argv": []string{"mkdir", "-pv", dir}}, func(a *served.Answer) error {
				*e = served.Exec{Answer: a.Is(200)}
				return e.Drain()
			})
			if e.Result == nil || e.Result.ExitCode != 0 || e.Stdout != "" && !strings.Contains(e.Stdout, dir+"'") {
				l.Fatalf("%s: %+v, %v, %q, %q", dir, e.Result, e.Error, e.Stdout, e.Stderr)
			}
			l.made[id] = append(l.made[id], dir)
			l.done.Add(1)
		}
		l.insist(l.Client, "DELETE /v1/sandboxes/"+id, nil, (*served.Answer).Read).Is(200)
	}
}

// TestLoad is small unless its flags say otherwise; "make load" gives it the full size.
func TestLoad(t *testing.T) {
	address := "127.0.0.1:7420" // the tests have a network of their own
	s := start(t, "--listen="+address, "--quota=rate=100000", "--quota=sandboxes=100")
	admin := s.Agent("ops", "--scope=admin")
	idle := func() (descriptors, goroutines float64) {
		return metric(admin, "process_open_fds"), metric(admin, "go_goroutines")
	}
	idleDescriptors, idleGoroutines := idle()

	var done, retries atomic.Int64
	var working sync.WaitGroup
	var stopped atomic.Int64
	loaders, each, began := make([]*loader, *loadClients), *loadExecs / *loadClients, time.Now()
	for i := range loaders {
		// Two clients to an agent.
		loaders[i] = &loader{s.Agent(fmt.Sprint("agent", i/2)), &done, &retries, map[string][]string{}}
	}
	for i, l := range loaders {
		working.Go(func() { defer stopped.Add(1); l.work(fmt.Sprint("c", i, "-"), each) })
	}
	for done.Load() < int64(*loadExecs/3) && stopped.Load() < int64(len(loaders)) {
		time.Sleep(time.Millisecond)
	}
	s.Stop(syscall.SIGKILL)
	if left := s.Sandboxes(); !slices.ContainsFunc(left, func(l served.Living) bool { return len(s.Leftovers(l.ID)) > 0 }) || keepers(s.State) == 0 {
		t.Errorf("the kill left no sandbox that the search for leaks would find: %v", left)
	}
	s.Restart()
	working.Wait()
	took := time.Since(began)
	equal(t, "the number of commands", done.Load(), int64(each*len(loaders)))

	s.Eventually("no sandbox is left", func() bool { return len(s.Sandboxes()) == 0 })
	ids := checkRecords(s, loaders)
	s.Eventually("no cgroup, ring or keeper is left", func() bool { return len(s.Leftovers(ids...)) == 0 && keepers(s.State) == 0 })
	for _, l := range loaders {
		l.HTTP.CloseIdleConnections()
	}
	s.Eventually("the server holds no more than when it was idle", func() bool {
		descriptors, goroutines := idle()
		return descriptors <= idleDescriptors+1 && goroutines <= idleGoroutines+2 && metric(admin, "kvitto_sandboxes") == 0
	})
	if strings.Contains(s.Log(), `"ERROR"`) {
		t.Error("the server logged an error")
	}
	t.Logf("%d clients ran %d commands in %d sandboxes in %s, with %d retries; the server then held %.0f MiB",
		len(loaders), done.Load(), len(ids), took.Round(time.Second), retries.Load(), metric(admin, "process_resident_memory_bytes")/(1<<20))
}

// checkRecords requires that every record passes the gate, and has each command that was
// answered. It returns their ids.
func checkRecords(s *served.Server, loaders []*loader) (ids []string) {
	entries, err := os.ReadDir(s.State + "/runs")
	s.Must(err)
	for _, entry := range entries {
		ids = append(ids, entry.Name())
	}
	var answered []string
	for _, l := range loaders {
		owned := records(l.Client)
		for id, dirs := range l.made {
			journaled := map[string]bool{}
			for line := range strings.Lines(s.Read(s.State + "/runs/" + id + "/" + receipt.JournalFile)) {
				var e receipt.Event
				s.Must(json.Unmarshal([]byte(line), &e))
				journaled[e.Path] = journaled[e.Path] || e.Op == "mkdir" && e.Error == ""
			}
			if i := slices.IndexFunc(dirs, func(dir string) bool { return !journaled[dir] }); i >= 0 || !slices.Contains(owned, id) {
				s.Errorf("%s is not its agent's, or lacks command %d of %v", id, i, dirs)
			}
			answered = append(answered, id)
		}
	}
	if out, code := s.Verb(append([]string{"gate"}, answered...)...); code != 0 {
		s.Errorf("%.3000s", out)
	}
	// The kill may have cut a creation short for each client. Those records are sealed too.
	if out, code := s.Verb(append([]string{"verify"}, ids...)...); code != 0 || len(ids) > len(answered)+len(loaders) {
		s.Errorf("%d records for %d sandboxes: %.3000s", len(ids), len(answered), out)
	}
	return ids
}

// keepers counts the processes, but for servers, that have this state directory.
func keepers(state string) (n int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if _, err := strconv.Atoi(entry.Name()); err != nil {
			continue
		}
		environment, _ := os.ReadFile("/proc/" + entry.Name() + "/environ")
		line, _ := os.ReadFile("/proc/" + entry.Name() + "/cmdline")
		if strings.Contains(string(environment), "KVITTO_HOME="+state+"\x00") && strings.Contains(string(line), "keeper") {
			n++
		}
	}
	return n
}
