//go:build linux

package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

// mostScale keeps the journal of the longest loop under its default cap.
const mostScale = 100

type options struct {
	kvitto, compare, srt, loop   string
	arms, workloads, wrappers    []string
	against                      string
	rounds, warmups, concurrent  int
	scale                        int
	time, timeout                time.Duration
	seed                         uint64
	smoke                        bool
	parent, out, workspace       string
	command, grants, kvittoFlags []string
}

func parseOptions(args []string) (*options, error) {
	var o options
	self, _ := os.Executable() // without it, --loop's error says what to do
	flags := pflag.NewFlagSet("overhead", pflag.ContinueOnError)
	flags.SortFlags = false
	flags.SetInterspersed(false)
	flags.StringSliceVar(&o.arms, "arms", nil, "only the arms in `LIST`")
	flags.StringSliceVar(&o.workloads, "workloads", nil, "only the workloads in `LIST`")
	flags.DurationVar(&o.time, "time", 330*time.Second, "share this `DURATION` among the workloads; each gets 6 to 100 rounds")
	flags.IntVar(&o.rounds, "rounds", 0, "make exactly `N` rounds of each workload instead")
	flags.IntVar(&o.warmups, "warmups", 1, "`N` rounds that are thrown away first")
	flags.IntVar(&o.scale, "scale", 1, "make the loops of files, spawns and connections `N` times as long")
	flags.BoolVar(&o.smoke, "smoke", false, "one small round of everything, to see that it works")
	flags.StringVar(&o.kvitto, "kvitto", "bin/kvitto", "the `PROGRAM` to measure")
	flags.StringVar(&o.compare, "compare", "", "add another kvitto `PROGRAM` as the arm kvitto-other")
	flags.StringVar(&o.against, "against", "", "take all ratios to this `ARM`")
	flags.StringArrayVar(&o.wrappers, "wrapper", nil, "add an arm: `NAME=COMMAND`, split at spaces; "+workspaceMark+" is filled in")
	flags.StringArrayVar(&o.kvittoFlags, "kvitto-flag", nil, "give \"kvitto run\" this `FLAG` too, such as --profile=go")
	flags.StringVar(&o.workspace, "workspace", ".", "the `DIR` in which your own command runs")
	flags.StringArrayVar(&o.grants, "ro", nil, "let your own command read `PATH` under kvitto and bubblewrap")
	flags.IntVar(&o.concurrent, "concurrent", 100, "`N` runs in the workload concurrent")
	flags.DurationVar(&o.timeout, "timeout", 10*time.Minute, "reject a sample after this `DURATION`")
	flags.Uint64Var(&o.seed, "seed", 0, "shuffle by `N`; the default is a new one each time")
	flags.StringVar(&o.parent, "dir", "/var/tmp", "work under `DIR`, whose file system is part of what is measured")
	flags.StringVar(&o.out, "out", "build/bench", "write the results to `DIR`")
	flags.StringVar(&o.srt, "srt", "build/peers/node_modules/.bin/srt", "sandbox-runtime's `PROGRAM`, unless it is on PATH")
	flags.StringVar(&o.loop, "loop", filepath.Join(filepath.Dir(self), "loop"), "the `PROGRAM` built from bench/loop")
	flags.Usage = func() {
		fmt.Printf("Usage: overhead [flags] [-- COMMAND [ARG...]]\n\n%s\nArms: %s\nWorkloads: %s\n", flags.FlagUsagesWrapped(110),
			strings.Join(builtinArms(), ", "), strings.Join(workloadNames(allWorkloads(&o)), ", "))
	}
	if err := flags.Parse(args); err != nil {
		return nil, fmt.Errorf("%w; --help lists the flags", err)
	}
	o.command = flags.Args()
	if o.smoke {
		for name, value := range map[string]string{"rounds": "1", "warmups": "0", "concurrent": "4"} {
			if !flags.Changed(name) {
				_ = flags.Set(name, value) // each is a valid number
			}
		}
	}
	if !flags.Changed("seed") {
		o.seed = uint64(rand.Uint32())
	}
	switch {
	case o.rounds < 1 && flags.Changed("rounds") || o.warmups < 0:
		return nil, errors.New("--rounds must be at least 1, and --warmups at least 0")
	case o.scale < 1 || o.scale > mostScale:
		return nil, fmt.Errorf("--scale must be from 1 to %d", mostScale)
	case o.concurrent < 2:
		return nil, errors.New("--concurrent must be at least 2")
	case o.time <= 0 || o.timeout <= 0:
		return nil, errors.New("--time and --timeout must be positive, such as 2m")
	}
	return &o, o.makeAbsolute()
}

// makeAbsolute is needed because each command starts in a workspace.
func (o *options) makeAbsolute() (err error) {
	paths := []*string{&o.kvitto, &o.compare, &o.srt, &o.loop, &o.parent, &o.workspace}
	for i := range o.grants {
		paths = append(paths, &o.grants[i])
	}
	for _, path := range paths {
		if *path != "" && err == nil {
			*path, err = filepath.Abs(*path)
		}
	}
	return err
}

func checkNames(kind string, given, known []string) error {
	for _, name := range given {
		if !slices.Contains(known, name) {
			return fmt.Errorf("there is no %s %q; choose from %s", kind, name, strings.Join(known, ", "))
		}
	}
	return nil
}
