package rig

import (
	"bufio"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"syscall"

	"github.com/tickbus/tickbus/shm"
)

// Contender says how to run one bus's workers.
type Contender struct {
	// Command returns the arguments of a worker.
	Command func(Job) []string
	Address string
	// Unpinned leaves placement to the kernel, for a bus with threads of its own.
	Unpinned bool
}

// GoWorker returns a Command that runs this program with args and the job as JSON.
func GoWorker(args ...string) func(Job) []string {
	return func(job Job) []string {
		text, _ := json.Marshal(job) // it has only strings and numbers
		return append(append([]string{"/proc/self/exe"}, args...), string(text))
	}
}

// ScratchSize is the bytes of shared memory that a workload's workers have at descriptor 3.
const ScratchSize = 34 << 20

// team is a workload's processes, the leader first.
type team struct {
	workload Workload
	dir      string
	workers  []*process
}

type process struct {
	cmd *exec.Cmd
	in  io.WriteCloser
	out *bufio.Reader
}

func (r *Rig) startTeam(ctx context.Context, w Workload) (t *team, err error) {
	t = &team{workload: w}
	if t.dir, err = os.MkdirTemp("", "tickbus-bench"); err != nil {
		return t, err
	}
	scratch, err := shm.Create("tickbus-bench", ScratchSize, shm.AllWrite)
	if err != nil {
		return t, err
	}
	defer func() { err = errors.Join(err, scratch.Close()) }()
	contender := r.Contenders[w.Contender]
	for i := 0; i <= w.Readers; i++ {
		job := Job{Workload: w, Lead: i == 0, CPU: r.cpus[min(i, 1)], Dir: t.dir, Address: contender.Address, Input: w.File}
		if contender.Unpinned || w.Readers > 1 {
			job.CPU = -1
		}
		if w.Rate > 0 {
			job.Interval = uint64(r.ticksPerNano * 1e9 / float64(w.Rate))
		}
		p, err := start(ctx, contender.Command(job), scratch.File)
		if err != nil {
			return t, err
		}
		t.workers = append(t.workers, p)
	}
	for _, p := range t.workers {
		if line, err := p.out.ReadString('\n'); line != "ready\n" {
			return t, errors.Join(fmt.Errorf("a worker said %q instead of ready", line), err)
		}
	}
	return t, nil
}

func start(ctx context.Context, args []string, scratch *os.File) (*process, error) {
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Stderr, cmd.ExtraFiles = os.Stderr, []*os.File{scratch}
	// A spinning worker does not watch its input. Its own group keeps Ctrl-C for the rig.
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	in, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	return &process{cmd, in, bufio.NewReader(out)}, cmd.Start()
}

// run returns each worker's outcome, and all the samples.
func (t *team) run(warm, length uint64) (outcomes []Outcome, samples []uint32, err error) {
	for i, p := range slices.Backward(t.workers) {
		if i == 0 {
			warm += warm / 4 // so that the leader finds the others waiting
		}
		if _, err := fmt.Fprintln(p.in, warm, length); err != nil {
			return nil, nil, err
		}
	}
	for _, p := range t.workers {
		var o Outcome
		line, err := p.out.ReadBytes('\n')
		if err == nil {
			err = json.Unmarshal(line, &o)
		}
		if err != nil {
			return nil, nil, fmt.Errorf("a worker gave no outcome: %w", err)
		}
		more := make([]uint32, o.Samples)
		if err := binary.Read(p.out, binary.LittleEndian, more); err != nil {
			return nil, nil, err
		}
		outcomes, samples = append(outcomes, o), append(samples, more...)
	}
	return outcomes, samples, nil
}

// stop waits for the workers, which leave when their input closes or the context ends.
func (t *team) stop() (err error) {
	for _, p := range t.workers {
		_ = p.in.Close() // Wait reports what matters
	}
	for _, p := range t.workers {
		err = errors.Join(err, p.cmd.Wait())
	}
	return errors.Join(err, os.RemoveAll(t.dir))
}
