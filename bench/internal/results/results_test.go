package results

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"slices"
	"strings"
	"testing"
)

const hostile = "<script>&\x1b[2J\u202e\xff"

// report has kvitto at twice bare in each round, but for one sample that is rejected.
func report() *Report {
	bare, kvitto := &Row{Name: "bare", Against: "bare"}, &Row{Name: "kvitto, 1 run", Against: "bare", Kvitto: true}
	for round := range 7 {
		wall := float64(round+1) * 1e6
		bare.Samples = append(bare.Samples, Sample{Round: round, Values: map[Metric]float64{Wall: wall}})
		kvitto.Samples = append(kvitto.Samples, Sample{Round: round, Values: map[Metric]float64{Wall: 2 * wall, Peak: 1 << 20}})
	}
	kvitto.Samples[0] = Sample{Values: map[Metric]float64{Wall: 1}, Rejected: "fs.write is partial", Disturbed: true}
	failed := &Row{Name: hostile, Against: "bare", Samples: []Sample{{Rejected: hostile}}}
	w := &Workload{Name: "files", About: hostile, Metric: Wall, Rows: []*Row{bare, kvitto, failed}}
	w.Summarise()
	return &Report{Host: Host{CPU: hostile}, LeftOut: []LeftOut{{"peer", hostile}}, Workloads: []*Workload{w}}
}

func TestRejectedSamplesCountNowhere(t *testing.T) {
	r := report()
	table := strings.Join(strings.Fields(r.Workloads[0].Table()), " ")
	for _, want := range []string{
		"bare 4.00 ms [1.00 ms, 7.00 ms] - - - - - 7/7",
		"kvitto, 1 run 9.00 ms [4.00 ms, 14.0 ms] 2.00× [2.00×, 2.00×] bare - - 1.00 MiB 6/7",
		"- - - - - - 0/1", "1 rejected: fs.write is partial", "attached in 1 samples",
	} {
		if !strings.Contains(table, want) {
			t.Errorf("%q is not in %q", want, table)
		}
	}
	lines := string(r.Benchstat())
	if strings.Count(lines, "\nBenchmark") != 13 || !strings.Contains(lines, "\nBenchmarkRun/arm=kvitto_1_run/workload=files 1 4000000 ns/op 1048576 peak-B\n") {
		t.Errorf("benchstat gets:\n%s", lines)
	}
	if bars := bytes.Count(r.Chart(), []byte(`height="12"`)); bars != 2 {
		t.Errorf("the chart has %d bars, want 2", bars)
	}
}

func TestTextStaysText(t *testing.T) {
	r := report()
	data, err := r.JSON()
	var back Report
	if err != nil || json.Unmarshal(data, &back) != nil || back.Workloads[0].Rows[1].Ratios[Wall].Median != 2 {
		t.Fatalf("%v in %s", err, data)
	}
	for _, out := range []string{r.Heading(), r.Workloads[0].Table(), string(r.Benchstat()), string(r.Chart()), string(data)} {
		if strings.ContainsAny(out, "\x1b\u202e") || strings.Contains(out, "\xff") {
			t.Errorf("a raw control is in %q", out)
		}
	}
	var svg struct {
		Texts []string `xml:"text"`
	}
	if err := xml.Unmarshal(r.Chart(), &svg); err != nil || !slices.Contains(svg.Texts, `<script>&\x1b[2J\u202e\xff`) {
		t.Errorf("the chart's texts are %q, %v", svg.Texts, err)
	}
}
