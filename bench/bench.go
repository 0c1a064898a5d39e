// Package bench measures tickbus on this host, through its public API, in
// separate processes on private buses. It needs two CPUs and nothing else
// running. docs/performance.md gives the method.
package bench

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tickbus/tickbus/bench/internal/rig"
	"github.com/tickbus/tickbus/bench/internal/worker"
)

// Options configures Run.
type Options struct {
	// WorkerArgs make this program call Work with the one argument that follows them.
	WorkerArgs []string
	// Duration is for each measurement.
	Duration time.Duration
	// All adds sizes, topic and reader counts, a late join, a replay, tails and
	// one-way latency to the round trip and throughput.
	All bool
	// File is a tick file for the replay, whose first symbol is used. The
	// default is a generated market.
	File string
	// CPUs are the two to pin to. The default is the last two.
	CPUs []int
	// Table, if not nil, gets each group's figures, for people, as they are measured.
	Table func(text string)
}

// Report is the outcome of Run. Its headline figures are for 64-byte images on
// 1,000 topics, each from the placement class that had the most runs.
type Report struct {
	RoundTripP50 float64 `json:"round_trip_p50_ns"`
	RoundTripP99 float64 `json:"round_trip_p99_ns"`
	// BareRoundTripP50 is that of a bare ring in the same class.
	BareRoundTripP50  float64 `json:"bare_round_trip_p50_ns"`
	RoundTripClass    string  `json:"round_trip_class"`
	MessagesPerSecond float64 `json:"messages_per_second"`
	ThroughputClass   string  `json:"throughput_class"`
	// AllocsPerMessage counts publisher and subscriber together, to three
	// decimals, which leaves out the few that starting and ending a run take.
	AllocsPerMessage float64 `json:"allocs_per_message"`
	CPUs             []int   `json:"cpus"`
	// Groups has every measurement, by group name. Its shape may change.
	Groups map[string]any `json:"groups"`
}

// Work is a worker process's whole job.
func Work(job string) error { return worker.Main(job) }

// Run measures.
func Run(ctx context.Context, options Options) (*Report, error) {
	r, err := rig.New(options.CPUs)
	if err != nil {
		return nil, err
	}
	self := rig.Contender{Command: rig.GoWorker(options.WorkerArgs...)}
	r.Contenders[worker.Tickbus], r.Contenders[worker.GoRing] = self, self
	report := &Report{CPUs: r.CPUs(), Groups: map[string]any{}}
	for _, g := range worker.Suite(options.File) {
		headline := g.Name == worker.RoundTripGroup || g.Name == worker.ThroughputGroup
		if !options.All {
			if !headline {
				continue
			}
			g.Workloads = g.Workloads[:2]
		}
		if g.Name == worker.RoundTripGroup || g.Name == "quote" {
			bare := rig.Workload{Name: "bare ring", Contender: worker.GoRing, Mode: rig.RoundTrip, Size: g.Workloads[0].Size, Readers: 1}
			g.Workloads = slices.Insert(g.Workloads, 0, bare)
		}
		rounds, length := g.Rounds(options.Duration)
		results, err := r.Measure(ctx, g.Workloads, rounds, length)
		if err == nil && headline {
			err = report.take(g.Name, results)
		}
		if err != nil {
			return nil, err
		}
		if options.Table != nil {
			options.Table(rig.Table(g.Title, results))
		}
		report.Groups[g.Name] = results
	}
	return report, nil
}

// take reads the headline from a group whose second workload is the images.
func (report *Report) take(group string, results []*rig.Result) error {
	class, ok := rig.CommonestClass(results[:2])
	if !ok {
		return errors.New("the CPUs moved during every run; try a longer --duration")
	}
	images := results[1].ByClass[class]
	if group == worker.RoundTripGroup {
		report.RoundTripClass, report.BareRoundTripP50 = string(class), results[0].ByClass[class].P50.Median
		report.RoundTripP50, report.RoundTripP99 = images.P50.Median, images.P99.Median
		return nil
	}
	report.ThroughputClass, report.MessagesPerSecond = string(class), images.Rate.Median
	report.AllocsPerMessage = results[1].AllocsPerMessage()
	return nil
}
