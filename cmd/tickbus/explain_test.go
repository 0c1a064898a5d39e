package main

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/tickbus/tickbus/client"
)

func (b *testBus) awaitExplanation(feed, topic, text string) string {
	b.Helper()
	var output string
	b.eventually(text, func() bool {
		output = b.run("status", feed, topic)
		return strings.Contains(output, text)
	})
	return output
}

func TestStatusSaysWhyATopicIsStale(t *testing.T) {
	t.Parallel()
	b := newBus(t)
	b.contains(b.run("status", "F", "AAPL"), "Nobody publishes feed F")
	pub := b.start("pub", "F", "AAPL", "1", "--hold", "--heartbeat", "20ms", "--client-name", "fh")
	name := fmt.Sprintf(`"fh" (pid %d)`, pub.Process.Pid)
	b.awaitExplanation("F", "AAPL", "AAPL is live, from its publisher "+name)
	pub.signal(syscall.SIGSTOP)
	b.contains(b.awaitExplanation("F", "AAPL", name+" is silent"), "every 20ms")
	pub.signal(syscall.SIGKILL)
	b.awaitExplanation("F", "AAPL", name+" died")
	b.contains(b.run("status", "F", "AAPL", "--json"), `"states":[{"source":`, `"reason":"died","seq":1`, `"explanation":["AAPL is stale`, "only a last value")
}

func TestStatusExplainsASelectFeedAndADownLink(t *testing.T) {
	t.Parallel()
	b := noBus(t)
	b.start("serve", "--import", "FAR@"+filepath.Join(b.dir, "none.sock")).awaitLog(b.socket)
	b.awaitExplanation("FAR", "AAPL", "none.sock is down")

	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	bus, err := client.Connect(ctx, b.socket)
	b.must(err)
	defer func() { _ = bus.Close() }()
	_, err = bus.Provide(ctx, "F", client.Supplier{Image: func(string) ([]byte, error) { return nil, client.ErrPending }})
	b.must(err)
	b.contains(b.run("status", "F", "AAPL"), "select feed", "until someone subscribes")
}
