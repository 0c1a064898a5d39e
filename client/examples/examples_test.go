package examples_test

import (
	"bufio"
	"context"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tickbus/tickbus/client"
	"github.com/tickbus/tickbus/distributor"
)

func TestTheExamplesRun(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	dir, err := os.MkdirTemp("", "tickbus")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()
	if out, err := exec.CommandContext(ctx, "go", "build", "-o", dir, "./...").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	d, err := distributor.Start(distributor.Config{Socket: filepath.Join(dir, "bus"), Fresh: true, Logger: slog.New(slog.DiscardHandler)})
	check(err)
	defer func() { check(d.Close()) }()
	start := func(name string, args ...string) (kill func(), await func(text string)) {
		cmd := exec.CommandContext(ctx, filepath.Join(dir, name), args...)
		cmd.Env = append(os.Environ(), "TICKBUS_ADDR="+d.Addr())
		out, err := cmd.StdoutPipe()
		check(err)
		check(cmd.Start())
		kill, lines := func() { _, _ = cmd.Process.Kill(), cmd.Wait() }, bufio.NewScanner(out)
		t.Cleanup(kill)
		return kill, func(text string) {
			t.Helper()
			for lines.Scan() {
				if strings.Contains(lines.Text(), text) {
					return
				}
			}
			t.Fatalf("%s never said %q", name, text)
		}
	}

	killPrimary, _ := start("broadcast")
	_, strategySays := start("strategy", "QUOTES")
	strategySays(`"ACME": quoting`)
	start("broadcast", "-priority", "1")
	killPrimary()
	strategySays(`"ACME" is stale`)
	strategySays(`"ACME": quoting`)

	_, providerSays := start("select")
	bus, err := client.Connect(ctx, d.Addr())
	check(err)
	defer func() { check(bus.Close()) }()
	var imaged, changed, refused bool
	for m, err := range bus.Session().Messages(ctx, "COUNTERS", "ONE", client.Also("two")) {
		check(err)
		imaged = imaged || m.Kind == client.Image && strings.Contains(string(m.Data), "ticks")
		changed = changed || imaged && m.Kind == client.Delta
		if refused = refused || m.Topic == "two" && m.Status == client.NotFound; changed && refused {
			break
		}
	}
	providerSays(`stop "ONE"`)
}
