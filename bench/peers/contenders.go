package main

import (
	"bufio"
	"context"
	"embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/tickbus/tickbus/bench/internal/rig"
	"github.com/tickbus/tickbus/bench/internal/worker"
)

//go:embed c
var sources embed.FS

// The peers, by the names that they have in tables.
const (
	cRing   = "bare C ring"
	futex   = "bare futex"
	iceoryx = "iceoryx"
	zeroMQ  = "ZeroMQ ipc"
	zeroTCP = "ZeroMQ tcp"
	natsBus = "NATS core"
)

type cPeer struct {
	name, file, debian string
	flags              []string
}

func cPeers() []cPeer {
	iceoryxFlags := []string{"-liceoryx_binding_c"}
	includes, _ := filepath.Glob("/usr/include/iceoryx/v2*") // the pattern is well formed
	for _, dir := range includes {
		iceoryxFlags = append(iceoryxFlags, "-isystem", dir)
	}
	return []cPeer{
		{cRing, "ring.c", "gcc libc6-dev", nil},
		{futex, "futex.c", "gcc libc6-dev", nil},
		{iceoryx, "iceoryx.c", "iceoryx libiceoryx-binding-c-dev libiceoryx-posh-dev", iceoryxFlags},
		{zeroMQ, "zeromq.c", "libzmq3-dev", []string{"-lzmq"}},
		{zeroTCP, "zeromq.c", "libzmq3-dev", []string{"-DTCP", "-lzmq"}},
	}
}

// enlist adds to r each contender that can run here, and says which cannot.
func enlist(ctx context.Context, r *rig.Rig, dir string) (missing []string, stop func(), err error) {
	r.Contenders[worker.Tickbus] = rig.Contender{Command: rig.GoWorker(tickbusWorkerArg)}
	if err := os.CopyFS(dir, sources); err != nil {
		return nil, nil, err
	}
	contender, stopNATS, err := startNATS()
	if err != nil {
		return nil, nil, err
	}
	r.Contenders[natsBus] = contender
	remote, stopRemote, err := worker.ServeTCP(dir, rig.GoWorker(tickbusWorkerArg))
	if err != nil {
		stopNATS()
		return nil, nil, err
	}
	r.Contenders[worker.TickbusTCP] = remote
	stopRoudi := func() {}
	for _, peer := range cPeers() {
		program, err := peer.build(ctx, dir)
		if err == nil && peer.name == iceoryx {
			stopRoudi, err = startRoudi()
		}
		if err != nil {
			missing = append(missing, peer.name)
			fmt.Printf("%s is missing: %v\n  On Debian: make bench-deps, or apt-get install %s\n", peer.name, err, peer.debian)
			continue
		}
		r.Contenders[peer.name] = rig.Contender{Unpinned: peer.file == "zeromq.c", Command: cWorker(program)}
	}
	return missing, func() { stopNATS(); stopRemote(); stopRoudi() }, nil
}

// cWorker passes a job as c/run.h takes it.
func cWorker(program ...string) func(rig.Job) []string {
	return func(job rig.Job) []string {
		role := map[bool]string{true: "lead", false: "follow"}[job.Lead]
		return slices.Concat(program, []string{role, string(job.Mode), fmt.Sprint(job.Size), fmt.Sprint(job.CPU), fmt.Sprint(job.Interval), job.Dir})
	}
}

func (p cPeer) build(ctx context.Context, dir string) (string, error) {
	program := filepath.Join(dir, strings.ReplaceAll(p.name, " ", "-"))
	args := slices.Concat([]string{"-O3", "-march=native", "-Wall", "-Wextra", "-o", program, filepath.Join(dir, "c", p.file)}, p.flags)
	output, err := exec.CommandContext(ctx, "cc", args...).CombinedOutput()
	for line := range strings.Lines(string(output)) {
		if err != nil && strings.Contains(line, "error") {
			return "", errors.New(strings.TrimSpace(line))
		}
	}
	return program, err
}

// startRoudi starts iceoryx's daemon, of which a machine can have only one.
func startRoudi() (stop func(), err error) {
	cmd := exec.Command("iox-roudi", "--log-level", "error", "--monitoring-mode", "off")
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM, Setpgid: true}
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return func() {}, err
	}
	for lines := bufio.NewScanner(out); lines.Scan(); {
		if strings.Contains(lines.Text(), "ready for clients") {
			go func() { _, _ = io.Copy(io.Discard, out) }()
			return func() { _ = errors.Join(cmd.Process.Signal(syscall.SIGTERM), cmd.Wait()) }, nil
		}
	}
	return func() {}, fmt.Errorf("iox-roudi did not start; is another running? (%w)", cmd.Wait())
}

// withPeers puts the peers that can do a group's work before tickbus, the yardstick first.
func withPeers(r *rig.Rig, g worker.Group) []rig.Workload {
	own := g.Workloads[0]
	var names []string
	switch {
	case g.Name == "asleep":
		names = []string{futex}
	case g.Name == worker.TCPRoundTripGroup:
		names = []string{natsBus, zeroTCP}
	case g.Name == worker.TCPThroughputGroup:
		names = []string{zeroTCP, natsBus}
	case g.Name == "quote":
		names = []string{cRing, cClient}
	case g.Name == worker.RoundTripGroup:
		names = []string{cRing, iceoryx, zeroMQ, natsBus, cClient}
	case own.Mode == rig.OneWay && own.Rate > 100_000:
		names = []string{cRing, iceoryx} // the others cannot keep up
	case own.Mode == rig.OneWay, strings.HasPrefix(g.Name, "throughput-"):
		names = []string{cRing, iceoryx, zeroMQ, natsBus}
	}
	var workloads []rig.Workload
	for _, name := range names {
		if _, ok := r.Contenders[name]; ok {
			workloads = append(workloads, rig.Workload{Name: name, Contender: name, Mode: own.Mode, Size: own.Size, Rate: own.Rate, Readers: 1})
		}
	}
	return append(workloads, g.Workloads...)
}
