package main

import (
	"fmt"

	"github.com/tickbus/tickbus/bench/internal/rig"
	"github.com/tickbus/tickbus/bench/internal/worker"
)

// verdict is one of the project's speed targets, in one class.
type verdict struct {
	Measure string    `json:"measure"`
	Class   rig.Class `json:"class"`
	Value   float64   `json:"value"`
	Bound   float64   `json:"bound"`
	AtLeast bool      `json:"at_least"`
	Met     bool      `json:"met"`
}

const (
	atMost  = false
	atLeast = true

	manyTopics   = worker.Images + ", 500000 topics"
	manyAtRandom = manyTopics + " at random"
	events       = "tickbus, events"
)

func p50(f *rig.Figures) float64  { return f.P50.Median }
func p99(f *rig.Figures) float64  { return f.P99.Median }
func rate(f *rig.Figures) float64 { return f.Rate.Median }

// judge returns a verdict for each target whose workloads were run, and names the
// ratios that had no runs in the class that binds.
func (r *report) judge() (verdicts []verdict, unjudged []string) {
	add := func(measure string, class rig.Class, value float64, least bool, bound float64) {
		verdicts = append(verdicts, verdict{measure, class, value, bound, least, value == bound || value > bound == least})
	}
	for _, t := range []struct {
		measure, group, name, yardstick string
		figure                          func(*rig.Figures) float64
		least                           bool
		bound                           float64
	}{
		{"round trip p50, 64 B, × bare ring", worker.RoundTripGroup, worker.Images, cRing, p50, atMost, 1.15},
		{"round trip p99, 64 B, × bare ring", worker.RoundTripGroup, worker.Images, cRing, p99, atMost, 1.3},
		{"round trip p50, 40 B, × bare ring", "quote", worker.Images, cRing, p50, atMost, 1},
		{"round trip p50, 64 B, C client × Go client", worker.RoundTripGroup, cClient, worker.Images, p50, atMost, 1},
		{"round trip p50, 500,000 topics, × 1,000", worker.RoundTripGroup, manyTopics, worker.Images, p50, atMost, 1.15},
		{"the same, ticking at random", worker.RoundTripGroup, manyAtRandom, worker.Images, p50, atMost, 1.15},
		{"round trip p50, asleep, × bare futex", "asleep", worker.Images, futex, p50, atMost, 1.2},
		{"events a second, × iceoryx", worker.ThroughputGroup, events, iceoryx, rate, atLeast, 75},
		{"images a second, × iceoryx", worker.ThroughputGroup, worker.Images, iceoryx, rate, atLeast, 45},
		{"images a second, 500,000 topics, × iceoryx", worker.ThroughputGroup, manyTopics, iceoryx, rate, atLeast, 15},
		{"the same, ticking at random", worker.ThroughputGroup, manyAtRandom, iceoryx, rate, atLeast, 15},
		{"TCP round trip p50, × NATS core", worker.TCPRoundTripGroup, worker.Images, natsBus, p50, atMost, 0.6},
		{"TCP events a second, × ZeroMQ tcp", worker.TCPThroughputGroup, events, zeroTCP, rate, atLeast, 3},
		{"the same over one hop, as ZeroMQ's", worker.TCPThroughputGroup, worker.OneHopEvents, zeroTCP, rate, atLeast, 3},
		{"rate with 64 stopped readers, × none", "stopped", "64 stopped readers", "no readers", rate, atLeast, 0.9},
	} {
		own, yardstick := r.find(t.group, t.name), r.find(t.group, t.yardstick)
		if own == nil || yardstick == nil || own.In(rig.Near) == nil || yardstick.In(rig.Near) == nil {
			unjudged = append(unjudged, t.measure)
		}
		for _, class := range rig.Classes {
			if own != nil && yardstick != nil && own.ByClass[class] != nil && yardstick.ByClass[class] != nil {
				add(t.measure, class, t.figure(own.ByClass[class])/t.figure(yardstick.ByClass[class]), t.least, t.bound)
			}
		}
	}
	for _, join := range r.Groups["join"] {
		add("slowest join of 500,000 topics, s", rig.Any, join.At(100)/1e9, atMost, 0.5)
		add("load during the join, M/s", rig.Any, join.LoadRate/1e6, atLeast, 1.98)
	}
	for _, idle := range r.Groups["idle"] {
		add("idle distributor, % of a core", rig.Any, 100*idle.LeaderCPU, atMost, 1)
		add("idle subscriber, % of a core", rig.Any, 100*idle.FollowerCPU, atMost, 1)
	}
	if many := r.find(worker.ThroughputGroup, manyTopics); many != nil {
		add("publisher with 500,000 topics, MiB", rig.Any, float64(many.LeaderResident)/(1<<20), atMost, 192)
	}
	if images := r.find(worker.ThroughputGroup, worker.Images); images != nil {
		add("allocations a message", rig.Any, images.AllocsPerMessage(), atMost, 0)
		// Go's runtime has a few of its own. The ring's would be 4,096 a lap.
		laps := float64(images.Messages) * (16 + 64) / (16 << 20)
		add("page faults a lap of the ring, whole processes", rig.Any, float64(images.Faults)/laps, atMost, 1)
	}
	return verdicts, unjudged
}

func verdictTable(verdicts []verdict) string {
	rows := []string{"Targets (ratios bind in the near class)\tclass\tmeasured\ttarget\t"}
	for _, v := range verdicts {
		rows = append(rows, fmt.Sprintf("  %s\t%s\t%.2f\t%s %g\t%s", v.Measure, v.Class, v.Value,
			map[bool]string{atMost: "≤", atLeast: "≥"}[v.AtLeast], v.Bound, map[bool]string{true: "met", false: "not met"}[v.Met]))
	}
	return rig.Align(rows)
}
