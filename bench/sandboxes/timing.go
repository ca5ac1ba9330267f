//go:build linux

package main

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/kvitto/kvitto/bench/internal/stats"
	"github.com/kvitto/kvitto/sandbox"
)

const program = "/bin/true"

// arm is one way to do a thing. after, if set, follows it unmeasured.
type arm struct {
	name      string
	do, after func() error
}

// compare takes one sample of each arm a round, in random order, and holds them against the first.
func compare(rounds int, arms ...arm) error {
	samples := make([]map[int]float64, len(arms))
	for i := range samples {
		samples[i] = map[int]float64{}
	}
	for round := -1; round < rounds; round++ { // the first warms up
		for _, i := range rand.Perm(len(arms)) {
			began := time.Now()
			err := arms[i].do()
			if round >= 0 {
				samples[i][round] = time.Since(began).Seconds() * 1000
			}
			if err == nil && arms[i].after != nil {
				err = arms[i].after()
			}
			if err != nil {
				return fmt.Errorf("%s: %w", arms[i].name, err)
			}
		}
	}
	for i, a := range arms {
		fmt.Printf("  %-28s %7.2f ms", a.name, stats.Median(slices.Collect(maps.Values(samples[i]))).Median)
		if ratio := stats.Ratio(samples[i], samples[0]); i > 0 {
			if fmt.Printf("  %5.2f times", ratio.Median); ratio.Interval != nil {
				fmt.Printf(" (%.2f to %.2f)", ratio.Interval[0], ratio.Interval[1])
			}
		}
		fmt.Println()
	}
	return nil
}

func (b *bench) timeExec() error {
	s, err := b.create()
	if err != nil {
		return err
	}
	fmt.Printf("An exec of %s, in %s mode; medians of %d rounds\n", program, s.Info().Mode, b.execs)
	var out, errs strings.Builder
	err = compare(b.execs,
		arm{name: "os/exec", do: func() error { return exec.Command(program).Run() }},
		arm{name: "Exec", do: func() error { return b.exec(s, sandbox.Exec{Argv: []string{program}}) }},
		arm{name: "Exec, with both outputs", do: func() error {
			return b.exec(s, sandbox.Exec{Argv: []string{program}, Stdout: &out, Stderr: &errs})
		}})
	return errors.Join(err, b.destroy(s, uint64(2*(b.execs+1))))
}

func (b *bench) timeCreate() (err error) {
	fmt.Printf("A create; medians of %d rounds\n", b.creates)
	var s *sandbox.Sandbox
	var id []byte
	// An arm must not pay for the last one's namespaces, which the kernel frees afterwards.
	settle := func(err error) error { time.Sleep(25 * time.Millisecond); return err }
	return compare(b.creates,
		arm{"kvitto run true", func() error {
			return exec.Command(b.kvitto, "run", "--quiet", "--mode="+b.mode, "--workspace", b.workspace, program).Run()
		}, func() error { return settle(nil) }},
		arm{"Create", func() (err error) { s, err = b.create(); return err }, func() error { return settle(b.destroy(s, 0)) }},
		arm{"kvitto sandbox create", func() (err error) {
			id, err = exec.Command(b.kvitto, "sandbox", "create", "--ttl=1m", "--mode="+b.mode).Output()
			return err
		}, func() (err error) {
			if s, err = sandbox.Open(strings.TrimSpace(string(id))); err != nil {
				return err
			}
			return settle(b.destroy(s, 0))
		}})
}
