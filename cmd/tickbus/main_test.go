package main

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tickbus/tickbus/client"
)

// TestMain lets the test binary be run as tickbus, so the race detector watches it too.
func TestMain(m *testing.M) {
	if os.Getenv("TICKBUS_TEST_MAIN") == "1" {
		main()
	}
	os.Exit(m.Run())
}

// patience bounds every wait. Only a failing test reaches it.
const patience = 60 * time.Second

// testBus is a private socket, and the processes that use it.
type testBus struct {
	*testing.T
	dir, socket string
	server      *process
}

func noBus(t *testing.T) *testBus {
	dir, err := os.MkdirTemp("", "tb") // t.TempDir can be too long for a socket
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return &testBus{T: t, dir: dir, socket: filepath.Join(dir, "bus.sock")}
}

func newBus(t *testing.T) *testBus {
	b := noBus(t)
	b.server = b.start("serve", "--name", "test")
	b.eventually("the distributor to log its socket", func() bool { return strings.Contains(b.server.stderr.String(), b.socket) })
	return b
}

func (b *testBus) eventually(what string, done func() bool) {
	b.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (b *testBus) must(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// awaitFeed returns once a feed's status passes a test.
func (b *testBus) awaitFeed(feed, what string, done func(client.FeedStatus) bool) {
	b.Helper()
	ctx, cancel := context.WithTimeout(b.Context(), patience)
	defer cancel()
	bus, err := client.Connect(ctx, b.socket, client.Logger(slog.New(slog.DiscardHandler)))
	b.must(err)
	defer func() { _ = bus.Close() }()
	b.eventually(what, func() bool {
		status, err := bus.Status(ctx, feed)
		b.must(err)
		return len(status.Feeds) == 1 && done(status.Feeds[0])
	})
}

func (b *testBus) awaitSubscribers(feed string, n int) {
	b.Helper()
	b.awaitFeed(feed, "subscribers", func(f client.FeedStatus) bool { return len(f.Subscribers) == n })
}

func (b *testBus) awaitSeq(feed string, seq uint64) {
	b.Helper()
	b.awaitFeed(feed, "messages", func(f client.FeedStatus) bool { return len(f.Publishers) > 0 && f.Publishers[0].Seq >= seq })
}

type process struct {
	*exec.Cmd
	bus            *testBus
	stdout, stderr transcript
	exited         chan struct{}
}

type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (t *transcript) Write(text []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(text)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}

// command returns a process that is not yet started.
func (b *testBus) command(args ...string) *process {
	self, err := os.Executable()
	b.must(err)
	p := &process{Cmd: exec.Command(self, args...), bus: b, exited: make(chan struct{})}
	p.Env = append(os.Environ(), "TICKBUS_TEST_MAIN=1", "TICKBUS_ADDR="+b.socket, "TMPDIR="+b.dir, "XDG_RUNTIME_DIR="+b.dir, "GORACE=atexit_sleep_ms=0 halt_on_error=1")
	p.Stdout, p.Stderr = &p.stdout, &p.stderr
	return p
}

func (p *process) start() *process {
	p.bus.must(p.Start())
	go func() {
		_ = p.Wait() // ProcessState tells
		close(p.exited)
	}()
	p.bus.Cleanup(func() {
		_ = p.Process.Kill()
		<-p.exited
		if log := p.stderr.String(); p.bus.Failed() && log != "" || strings.Contains(log, "DATA RACE") {
			p.bus.Errorf("%q logged:\n%s", p.Args[1:], log)
		}
	})
	return p
}

func (b *testBus) start(args ...string) *process { return b.command(args...).start() }

// startFed starts a process whose standard input stays open.
func (b *testBus) startFed(args ...string) (*process, io.WriteCloser) {
	p := b.command(args...)
	stdin, err := p.StdinPipe()
	b.must(err)
	return p.start(), stdin
}

func (b *testBus) pipe() (r, w *os.File) {
	r, w, err := os.Pipe()
	b.must(err)
	b.Cleanup(func() { _, _ = r.Close(), w.Close() })
	return r, w
}

func (b *testBus) feed(stdin string, args ...string) *process {
	p := b.command(args...)
	p.Stdin = strings.NewReader(stdin)
	return p.start()
}

// run returns the output of a command that must succeed.
func (b *testBus) run(args ...string) string {
	b.Helper()
	return b.start(args...).exits(0)
}

// exits waits for the process, checks its status and its log, and returns its output.
func (p *process) exits(code int, logged ...string) string {
	p.bus.Helper()
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.bus.Fatalf("%q did not exit", p.Args[1:])
	}
	if p.ProcessState.ExitCode() != code {
		p.bus.Fatalf("%q: %v, want status %d", p.Args[1:], p.ProcessState, code)
	}
	p.bus.contains(p.stderr.String(), logged...)
	return p.stdout.String()
}

func (p *process) signal(s syscall.Signal) *process {
	p.bus.must(p.Process.Signal(s))
	return p
}

func (p *process) awaitOutput(text string) *process {
	p.bus.Helper()
	p.bus.eventually("output of "+text, func() bool { return strings.Contains(p.stdout.String(), text) })
	return p
}

func (p *process) awaitLog(text string) *process {
	p.bus.Helper()
	p.bus.eventually("a log of "+text, func() bool { return strings.Contains(p.stderr.String(), text) })
	return p
}

// contains checks that text has the parts, in order.
func (b *testBus) contains(text string, parts ...string) {
	b.Helper()
	rest := text
	for _, part := range parts {
		var found bool
		if _, rest, found = strings.Cut(rest, part); !found {
			b.Fatalf("want %q, in order, in:\n%.4000s", parts, text)
		}
	}
}

// jsonMessage is a line of the JSON form, as an outside program would read it.
type jsonMessage struct {
	Topic, Kind, Source, Time, Status string
	Data                              json.RawMessage
}

func (b *testBus) messages(output string) (all []jsonMessage) {
	b.Helper()
	for line := range bytes.Lines([]byte(output)) {
		var m jsonMessage
		b.must(json.Unmarshal(line, &m))
		all = append(all, m)
	}
	return all
}

// bodies returns the data of the messages that have any, separated by spaces.
func (b *testBus) bodies(output string) string {
	var all []string
	for _, m := range b.messages(output) {
		if m.Data != nil {
			all = append(all, string(m.Data))
		}
	}
	return strings.Join(all, " ")
}

func (b *testBus) equal(got, want string) {
	b.Helper()
	if got != want {
		b.Fatalf("got  %.2000s\nwant %.2000s", got, want)
	}
}
