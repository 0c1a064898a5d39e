// Command peers measures tickbus beside a bare ring, a bare futex, iceoryx,
// ZeroMQ and NATS. It is a module of its own, so that users of tickbus do not
// depend on them. Run it with `make bench`.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/tickbus/tickbus/bench/internal/rig"
	"github.com/tickbus/tickbus/bench/internal/worker"
)

const (
	tickbusWorkerArg = "tickbus-worker"
	natsWorkerArg    = "nats-worker"
)

// report is all that one run of the benchmark measured.
type report struct {
	Host    string                   `json:"host"`
	CPUs    []int                    `json:"cpus"`
	Missing []string                 `json:"missing_peers"`
	Groups  map[string][]*rig.Result `json:"groups"`
	Queues  []queueResult            `json:"queues"`
	Targets []verdict                `json:"targets"`
}

func main() {
	var err error
	switch {
	case len(os.Args) == 3 && os.Args[1] == tickbusWorkerArg:
		err = worker.Main(os.Args[2])
	case len(os.Args) == 3 && os.Args[1] == natsWorkerArg:
		err = natsWorker(os.Args[2])
	case len(os.Args) == 4 && os.Args[1] == serverArg:
		err = runServer(os.Args[2], os.Args[3])
	default:
		err = run()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() error {
	duration := flag.Duration("duration", 2*time.Second, "time for each measurement")
	only := flag.String("only", "", "run the workloads whose `group/name` matches this regular expression")
	file := flag.String("file", "", "tick file to replay (default: a generated market)")
	out := flag.String("out", ".", "directory for bench.json and the plots")
	baseline := flag.String("baseline", "", "an earlier build of this `program`, whose tickbus is interleaved with this one's")
	program := flag.String("tickbus", "", "the tickbus `program`, whose start-up is timed")
	cSource := flag.String("c-client", "client/c", "the `directory` of the C client, which is built and measured")
	flag.Parse()
	wanted, err := regexp.Compile(*only)
	if err != nil {
		return err
	}
	ctx, cancel := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer cancel()
	r, err := rig.New(nil)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "tickbus-peers")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	missing, stop, err := enlist(ctx, r, dir)
	if err != nil {
		return err
	}
	defer stop()
	if stopBus, err := enlistCClient(ctx, r, dir, *cSource); err != nil {
		missing = append(missing, cClient)
		fmt.Printf("%s is missing: %v\n", cClient, err)
	} else {
		defer stopBus()
	}
	if *baseline != "" {
		stopBus, err := enlistBaseline(ctx, r, dir, *baseline)
		if err != nil {
			return err
		}
		defer stopBus()
	}

	all := &report{Host: describeHost(), CPUs: r.CPUs(), Missing: missing, Groups: map[string][]*rig.Result{}}
	fmt.Print(all.Host, "\n\n")
	for _, g := range slices.Concat(worker.Suite(*file), worker.TCPSuite()) {
		workloads := slices.DeleteFunc(withPeers(r, g), func(w rig.Workload) bool { return !wanted.MatchString(g.Name + "/" + w.Name) })
		if len(workloads) == 0 {
			continue
		}
		if *baseline != "" {
			workloads = withBaseline(workloads)
		}
		rounds, length := g.Rounds(*duration)
		if all.Groups[g.Name], err = r.Measure(ctx, workloads, rounds, length); err != nil {
			return err
		}
		fmt.Println(rig.Table(g.Title, all.Groups[g.Name]))
	}
	if all.Queues, err = measureQueues(ctx, dir, wanted, *duration); err != nil {
		return err
	}
	startUp, err := judgeStartUp(ctx, *program, wanted)
	if err != nil {
		return err
	}
	var unjudged []string
	all.Targets, unjudged = all.judge()
	all.Targets = slices.Concat(all.Targets, queueVerdicts(all.Queues), startUp)
	fmt.Println(verdictTable(all.Targets))
	if len(unjudged) > 0 && *only == "" {
		fmt.Printf("Not measured in the near class: %s.\n", strings.Join(unjudged, "; "))
	}
	return all.write(*out)
}

func describeHost() string {
	model := runtime.GOARCH
	info, _ := os.ReadFile("/proc/cpuinfo") // the description is only shorter without these
	kernel, _ := os.ReadFile("/proc/sys/kernel/osrelease")
	if m := regexp.MustCompile(`(?s)cpu family\s*: (\d+)\nmodel\s*: (\d+)\nmodel name\s*: ([^\n]+)`).FindSubmatch(info); m != nil {
		model = fmt.Sprintf("%s (family %s, model %s)", m[3], m[1], m[2])
	}
	return fmt.Sprintf("%d CPUs of %s, Linux %s, %s", runtime.NumCPU(), model, regexp.MustCompile(`^[\d.]*`).Find(kernel), runtime.Version())
}

func (r *report) write(dir string) error {
	text, err := json.MarshalIndent(r, "", " ")
	if err = errors.Join(err, os.MkdirAll(dir, 0o755)); err != nil {
		return err
	}
	for name, content := range map[string][]byte{"bench.json": text, "latency.svg": r.latencyPlot(), "throughput.svg": r.throughputPlot()} {
		if content != nil {
			err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), content, 0o644))
		}
	}
	fmt.Println("Wrote bench.json and the plots to", dir)
	return err
}

// find returns a workload's result, or nil if it was not run.
func (r *report) find(group, name string) *rig.Result {
	for _, result := range r.Groups[group] {
		if result.Name == name {
			return result
		}
	}
	return nil
}
