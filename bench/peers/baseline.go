package main

import (
	"context"
	"path/filepath"

	"github.com/tickbus/tickbus/bench/internal/rig"
	"github.com/tickbus/tickbus/bench/internal/worker"
)

const before = " (before)"

// enlistBaseline adds the tickbus of an earlier build of this program.
func enlistBaseline(ctx context.Context, r *rig.Rig, dir, program string) (stop func(), err error) {
	command := func(job rig.Job) []string {
		return append([]string{program}, rig.GoWorker(tickbusWorkerArg)(job)[1:]...)
	}
	address, stop, err := startServer(ctx, program, worker.TickbusTCP, filepath.Join(dir, "before"))
	r.Contenders[worker.Tickbus+before] = rig.Contender{Command: command}
	r.Contenders[worker.TickbusTCP+before] = rig.Contender{Command: command, Address: address, Unpinned: true}
	return stop, err
}

// withBaseline pairs each tickbus workload with the same from that build.
func withBaseline(workloads []rig.Workload) (paired []rig.Workload) {
	for _, w := range workloads {
		if old := w; w.Contender == worker.Tickbus || w.Contender == worker.TickbusTCP {
			old.Contender, old.Name = w.Contender+before, w.Name+before
			paired = append(paired, old)
		}
		paired = append(paired, w)
	}
	return paired
}
