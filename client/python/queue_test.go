//go:build linux

package python_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/tickbus/tickbus/client/market"
	"github.com/tickbus/tickbus/client/queue"
)

func TestQueuesBothWays(t *testing.T) {
	w := newWorld(t, "tcp")
	line := w.line()
	peer, orders := w.python(), queue.Named(w.bus, "orders")
	w.must(orders.Declare(w.ctx, queue.Settings{}))
	risk := orders.Group("risk")
	w.must(risk.Declare(w.ctx, queue.GroupSettings{}))

	peer.Do("produce", "orders", []byte("buy\xff"), options{"id": "17", "tag": "LSE.BARC", "headers": options{"k": "é"}})
	e := sure(risk.Take(w.ctx, 1, queue.Forever))[0]
	if string(e.Body) != "buy\xff" || e.ID != "17" || e.Tag != "LSE.BARC" || e.Headers["k"] != "é" {
		t.Fatalf("got %+v", e)
	}
	w.must(risk.Commit(w.ctx, e))

	// A take goes on through a cut, and what was held at one comes again.
	var got struct {
		queue.Message
		Offset, Deliveries int
	}
	peer.Begin("take", "orders", "risk")
	w.until("Python waits", func() bool {
		consumers := sure(risk.Info(w.ctx)).Consumers
		return len(consumers) > 0 && consumers[0].Waiting || len(consumers) > 1 && consumers[1].Waiting
	})
	line.Cut()
	sure(orders.Produce(w.ctx, queue.Message{ID: "18", Body: []byte("sell"), Headers: map[string]string{"k": "v"}}))
	if w.must(peer.Await(&got)); string(got.Body) != "sell" || got.ID != "18" || got.Offset != 2 || got.Headers["k"] != "v" {
		t.Fatalf("got %+v", got)
	}
	line.Cut()
	w.refused(peer.Try("commit"), "NotHeldError")
	if peer.Get(&got, "take", "orders", "risk"); got.Offset != 2 || got.Deliveries < 2 {
		t.Fatalf("got %+v", got)
	}
	peer.Do("commit")
	w.until("it is committed", func() bool { return sure(risk.Info(w.ctx)).Position == 3 })
}

func TestCallsBothWays(t *testing.T) {
	const exact = "1234567890.123456789"
	w := newWorld(t, "unix")
	peer, server := w.python(), queue.NewServer(w.bus, queue.ServerSettings{Logger: quiet})
	w.must(server.Register(w.ctx, "go", "echo", func(d market.Decimal, n uint64) []any { return []any{d, n} }))
	w.must(server.Register(w.ctx, "go", "fail", func() error { return errors.New("no luck") }))
	served := make(chan error)
	go func() { served <- server.Run(w.ctx) }()
	var text string
	if peer.Get(&text, "call", "go", "echo", "["+exact+",18446744073709551615]"); text != `["`+exact+`",18446744073709551615]` {
		t.Fatalf("got %s", text)
	}
	w.refused(peer.Try("call", "go", "fail", "[]"), "CallError: go.fail: no luck")
	w.refused(peer.Try("call", "nobody", "echo", "[]"), "NotFoundError")
	server.Close()
	w.must(<-served)

	peer.Do("serve", "py")
	var got market.Decimal
	if w.must(queue.Call(w.ctx, w.bus, "py", "echo", &got, market.MustParse(exact))); got.String() != exact {
		t.Fatalf("got %v", got)
	}
	failure, _ := errors.AsType[*queue.CallError](queue.Call(w.ctx, w.bus, "py", "divide", nil, 1, 0))
	if failure == nil || !strings.HasPrefix(failure.Text, "ZeroDivisionError") || !strings.Contains(failure.Stack, "peer.py") {
		t.Fatalf("got %+v", failure)
	}
	var methods []struct{ Method string }
	if w.must(queue.Call(w.ctx, w.bus, "py", "", &methods)); len(methods) != 2 || methods[0].Method != "divide" {
		t.Fatalf("got %+v", methods)
	}
}
