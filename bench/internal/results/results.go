// Package results holds the benchmark's samples, and writes them for people and programs.
package results

import (
	"maps"
	"slices"
	"time"

	"github.com/kvitto/kvitto/bench/internal/stats"
)

// Report is one run of the benchmark.
type Report struct {
	Schema    string      `json:"schema"`
	Started   time.Time   `json:"started"`
	Command   []string    `json:"command"`
	Seed      uint64      `json:"seed"`
	Host      Host        `json:"host"`
	Arms      []Arm       `json:"arms"`
	LeftOut   []LeftOut   `json:"left_out"`
	Workloads []*Workload `json:"workloads"`
}

// Schema names the format of a Report in JSON.
const Schema = "kvitto.bench/1"

// Host is what the figures depend on.
type Host struct {
	CPU        string `json:"cpu"`
	Cores      int    `json:"cores"`
	Kernel     string `json:"kernel"`
	Arch       string `json:"arch"`
	Filesystem string `json:"filesystem"`
}

// Arm is one way to run a command.
type Arm struct {
	Name    string   `json:"name"`
	Version string   `json:"version,omitempty"`
	Prefix  []string `json:"prefix"`
}

// LeftOut is an arm or a workload that this machine cannot run.
type LeftOut struct {
	Name string `json:"name"`
	Why  string `json:"why"`
}

// Metric names the figure by which a workload is judged.
type Metric string

// The metrics.
const (
	Wall Metric = "wall_ns" // from the wrapper's start to its exit
	Step Metric = "step_ns" // for one step of a loop, as the loop timed itself
	Peak Metric = "peak_bytes"
	CPU  Metric = "cpu_ns"
)

// Workload is one job under several arms.
type Workload struct {
	Name   string `json:"name"`
	About  string `json:"about"`
	Metric Metric `json:"metric"`
	Rows   []*Row `json:"rows"`
}

// Row is the samples of one arm on one workload.
type Row struct {
	Name   string `json:"name"`
	Kvitto bool   `json:"kvitto"`
	// Against names the row that the ratios are to.
	Against string                     `json:"against"`
	Medians map[Metric]*stats.Estimate `json:"medians"`
	Ratios  map[Metric]*stats.Estimate `json:"ratios"`
	Samples []Sample                   `json:"samples"`
}

// Sample is one measurement.
type Sample struct {
	Round  int                `json:"round"`
	Values map[Metric]float64 `json:"values"`
	// Rejected says why the sample does not count.
	Rejected string `json:"rejected,omitempty"`
	// Disturbed is true if the probes of a kvitto outside the benchmark were attached.
	Disturbed bool `json:"disturbed,omitempty"`
}

// Summarise fills in each row's medians and ratios from the samples that count.
func (w *Workload) Summarise() {
	for _, row := range w.Rows {
		row.Medians, row.Ratios = map[Metric]*stats.Estimate{}, map[Metric]*stats.Estimate{}
		base := slices.IndexFunc(w.Rows, func(r *Row) bool { return r.Name == row.Against })
		for _, metric := range []Metric{Wall, Step, Peak, CPU} {
			values := row.byRound(metric)
			row.Medians[metric], row.Ratios[metric] = stats.Median(slices.Collect(maps.Values(values))), nil
			if base >= 0 && row.Name != row.Against {
				row.Ratios[metric] = stats.Ratio(values, w.Rows[base].byRound(metric))
			}
		}
	}
}

func (r *Row) byRound(metric Metric) map[int]float64 {
	values := map[int]float64{}
	for _, s := range r.Samples {
		if value, measured := s.Values[metric]; measured && s.Rejected == "" {
			values[s.Round] = value
		}
	}
	return values
}
