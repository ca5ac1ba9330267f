//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/kvitto/kvitto/sandbox"
)

// rest is a little longer than a keeper waits before it gives its spare memory back.
const rest = 2500 * time.Millisecond

// mebibytes adds up some of the figures in a file of /proc.
func mebibytes(file string, keys ...string) (sum float64, err error) {
	text, err := os.ReadFile(file)
	for _, key := range keys {
		var kilobytes float64
		_, after, _ := strings.Cut("\n"+string(text), "\n"+key+":")
		if _, scanErr := fmt.Sscan(after, &kilobytes); scanErr != nil {
			return 0, errors.Join(err, fmt.Errorf("%s has no %s", file, key))
		}
		sum += kilobytes / 1024
	}
	return sum, nil
}

// weigh returns the proportional set sizes and page tables of the sandboxes' keepers and inits.
func weigh(all ...*sandbox.Sandbox) (sum float64, err error) {
	keepers := map[string]bool{}
	for _, s := range all {
		keepers[fmt.Sprint(s.Info().Keeper)] = true
	}
	entries, err := os.ReadDir("/proc")
	found := 0
	for _, entry := range entries {
		dir := "/proc/" + entry.Name()
		status, _ := os.ReadFile(dir + "/status") // it may have gone, or be no process
		_, after, _ := strings.Cut(string(status), "\nPPid:\t")
		parent, _, _ := strings.Cut(after, "\n")
		// A keeper's other child, for a few seconds, is the process that keeps the probes loaded.
		if isInit := keepers[parent] && strings.Contains(string(status), "\nNStgid:\t"+entry.Name()+"\t1\n"); isInit || keepers[entry.Name()] {
			set, setErr := mebibytes(dir+"/smaps_rollup", "Pss", "SwapPss")
			tables, tablesErr := mebibytes(dir+"/status", "VmPTE")
			sum, found, err = sum+set+tables, found+1, errors.Join(err, setErr, tablesErr)
		}
	}
	if err == nil && found != 2*len(all) {
		err = fmt.Errorf("found %d keepers and inits for %d sandboxes", found, len(all))
	}
	return sum, err
}

func (b *bench) weighIdle() error {
	s, err := b.create()
	if err != nil {
		return err
	}
	for i := 0; i < b.execs && err == nil; i++ {
		err = b.exec(s, sandbox.Exec{Argv: []string{program}})
	}
	time.Sleep(rest)
	size, weighErr := weigh(s)
	if err = errors.Join(err, weighErr, b.destroy(s, uint64(b.execs))); err == nil {
		fmt.Printf("One sandbox, idle after %d execs\n  %-28s %7.1f MiB\n", b.execs, "keeper and init", size)
	}
	return err
}

// holdMany has every sandbox run a command at the same time, on a file that only it has.
func (b *bench) holdMany() (err error) {
	before, err := mebibytes("/proc/meminfo", "MemAvailable")
	var all []*sandbox.Sandbox
	defer func() {
		began, measured := time.Now(), err == nil
		if err = errors.Join(err, inEach(all, func(s *sandbox.Sandbox) error { return b.destroy(s, 2) })); err == nil && measured {
			fmt.Printf("  %-28s %7.2f s\n", "destroyed and verified", time.Since(began).Seconds())
		}
	}()
	began := time.Now()
	for len(all) < b.many && err == nil {
		var s *sandbox.Sandbox
		if s, err = b.create(); err == nil {
			all = append(all, s)
		}
	}
	if err != nil {
		return err
	}
	fmt.Printf("%d sandboxes at once\n  %-28s %7.2f s\n", b.many, "created, one by one", time.Since(began).Seconds())
	began = time.Now()
	if err := inEach(all, b.useOnce); err != nil {
		return err
	}
	fmt.Printf("  %-28s %7.2f s\n", "a copy and an exec in each", time.Since(began).Seconds())
	time.Sleep(rest)
	size, err := weigh(all...)
	after, availableErr := mebibytes("/proc/meminfo", "MemAvailable")
	if err := errors.Join(err, availableErr); err != nil {
		return err
	}
	fmt.Printf("  %-28s %7.1f MiB each\n", "idle: keeper and init", size/float64(b.many))
	fmt.Printf("  %-28s %7.1f MiB each\n", "idle: the host's memory", (before-after)/float64(b.many))
	return nil
}

func (b *bench) useOnce(s *sandbox.Sandbox) error {
	var out strings.Builder
	id := s.Info().ID
	if err := errors.Join(s.WriteFile(b.ctx, "id", strings.NewReader(id), 0), b.exec(s, sandbox.Exec{Argv: []string{"/bin/cat", "id"}, Stdout: &out})); err != nil {
		return err
	} else if out.String() != id {
		return fmt.Errorf("the sandbox %s holds %q", id, &out)
	}
	return nil
}

func inEach(all []*sandbox.Sandbox, f func(*sandbox.Sandbox) error) error {
	errs := make([]error, len(all))
	var running sync.WaitGroup
	for i, s := range all {
		running.Go(func() { errs[i] = f(s) })
	}
	running.Wait()
	for _, err := range errs {
		if err != nil {
			return err // the rest are mostly the same
		}
	}
	return nil
}
