//go:build linux

package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/term"

	"github.com/kvitto/kvitto/bench/internal/results"
	"github.com/kvitto/kvitto/bench/internal/stats"
)

const mostRounds = 100

var errInterrupted = errors.New("interrupted")

// cell is one row of a workload, and how to take its samples.
type cell struct {
	*results.Row
	arm *arm
	variant
}

// measure takes rounds of samples: one of each cell, in a new order each time.
func (r *rig) measure(w *workload, arms []*arm, budget time.Duration) (*results.Workload, error) {
	deadline := time.Now().Add(budget)
	cells := r.cells(w, arms)
	if len(cells) == 0 {
		return nil, lack("it needs the arm kvitto")
	}
	result := &results.Workload{Name: w.name, About: w.about, Metric: cmp.Or(w.metric, results.Wall)}
	for _, c := range cells {
		result.Rows = append(result.Rows, c.Row)
	}
	j := &job{dir: r.path(w.name)}
	if err := r.mkdir(j.dir); err != nil {
		return nil, err
	}
	defer progress("")
	progress(w.name + ": preparing")
	if err := w.prepare(r, j); err != nil {
		return nil, err
	}
	var last time.Duration
	for round := -r.warmups; r.wantsRound(round, time.Until(deadline)-last); round++ {
		began := time.Now()
		if round >= 0 {
			progress(fmt.Sprint(w.name, ": round ", round+1))
		}
		order := r.random.Perm(len(cells))
		if round < 0 && w.long {
			order = []int{0}
		}
		for _, i := range order {
			s, err := r.sample(w, j, cells[i])
			if r.ctx.Err() != nil {
				return nil, errInterrupted
			} else if err != nil {
				return nil, err
			}
			// A warm-up is thrown away, but a failure in one is still a failure.
			if s.Round = round; round >= 0 || s.Rejected != "" {
				cells[i].Samples = append(cells[i].Samples, s)
			}
		}
		last = time.Since(began)
	}
	result.Summarise()
	return result, nil
}

// wantsRound goes by the clock alone. Stopping when the figures look good would bias them.
func (o *options) wantsRound(round int, spare time.Duration) bool {
	if o.rounds > 0 {
		return round < o.rounds
	}
	return round < stats.FewestForInterval || round < mostRounds && spare > 0
}

func (o *options) cells(w *workload, arms []*arm) (cells []*cell) {
	against := o.baseline(w, armNames(arms))
	for _, a := range arms {
		if w.variants[0].name == "" {
			cells = append(cells, &cell{&results.Row{Name: a.name, Against: against, Kvitto: a.kvitto != ""}, a, variant{scale: 1}})
			continue
		}
		prefix, compared := map[string]string{kvitto: "", other: "other, "}[a.name]
		for _, v := range w.variants {
			if compared {
				cells = append(cells, &cell{&results.Row{Name: prefix + v.name, Against: prefix + w.variants[0].name, Kvitto: true}, a, v})
			}
		}
	}
	return cells
}

// baseline returns the arm that a workload's ratios are to.
func (o *options) baseline(w *workload, arms []string) string {
	for _, name := range []string{o.against, other, w.against, bare} {
		if slices.Contains(arms, name) {
			return name
		}
	}
	return arms[0]
}

// progress rewrites one line on a terminal.
func progress(text string) {
	if term.IsTerminal(int(os.Stderr.Fd())) {
		fmt.Fprintf(os.Stderr, "\r\x1b[K%s", text)
	}
}
