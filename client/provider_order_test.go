package client_test

import (
	"context"
	"errors"
	"testing"

	"github.com/tickbus/tickbus/client"
)

// serve runs a provider of feed F until the test ends.
func (w *world) serve(p *client.Provider) {
	done := make(chan struct{})
	go func() { defer close(done); _ = p.Run(w.ctx) }()
	w.t.Cleanup(func() { must(w.t, p.Close()); <-done })
}

func (w *world) provider(supplier client.Supplier, options ...client.PublisherOption) *client.Provider {
	if supplier.Image == nil {
		supplier.Image = func(string) ([]byte, error) { return []byte("1"), nil }
	}
	p, err := w.bus.Provide(w.ctx, "F", supplier, options...)
	must(w.t, err)
	return p
}

func (w *world) awaitProvider() *inbox {
	in := w.subscribe("A")
	in.expect("A is pending", "synced")
	return in
}

// The table asks for an image a few records after the delta that needs it.
func TestStaleIsNotUndoneByTheTablesRequestForAnImage(t *testing.T) {
	w := newWorld(t)
	in := w.awaitProvider()
	p := w.provider(client.Supplier{})
	w.serve(p)
	in.expect("A image #1 1")
	for i := range 400 {
		must(t, p.Refresh("A"))
		for _, size := range append([]int{16<<10 - 100}, make([]int, i%40)...) {
			must(t, p.Delta("A", func() []byte { return make([]byte, size) }))
		}
		in.take(0)
		must(t, p.Stale("A", client.Disconnected))
		in.expect("A is stale disconnected")
	}
}

func TestWhatIsSaidOfATopicDuringItsStartCounts(t *testing.T) {
	for want, start := range map[string]func(*client.Provider) error{
		"A is stale disconnected": func(p *client.Provider) error { return p.Stale("A", client.Disconnected) },
		"A image #1 1":            func(p *client.Provider) error { return errors.Join(p.Refresh("A"), client.ErrPending) },
	} {
		w := newWorld(t)
		in := w.awaitProvider()
		var p *client.Provider
		startedB := make(chan struct{})
		p = w.provider(client.Supplier{Start: func(topic string) error {
			if topic == "B" {
				close(startedB)
				return nil
			}
			return start(p)
		}})
		w.serve(p)
		in.expect(want)
		w.subscribe("B")
		<-startedB // so A's start is over
		in.expect()
	}
}

func TestARefreshThatFailsIsTriedAgain(t *testing.T) {
	w := newWorld(t)
	in := w.awaitProvider()
	c := w.provide(map[string]int{"A": 1})
	in.expect("A image #1 1")
	must(t, c.Stale("A", client.Disconnected))
	must(t, c.Delta("B", func() []byte { c.values["A"] = -1; return nil }))
	must(t, c.Refresh("A"))
	must(t, c.add("A"))
	in.expect("A is stale disconnected", "A is pending", "A image #2 0")
}

func TestAProviderCancelledWhileItStartsIsNeverReady(t *testing.T) {
	w := newWorld(t)
	in := w.subscribeIn(w.bus.Session(client.UntilEnd()), "A", client.Also("B"))
	ctx, cancel := context.WithCancel(w.ctx)
	defer cancel()
	p := w.provider(client.Supplier{Start: func(string) error { cancel(); return nil }}, client.Standby("G", 1))
	if err := p.Run(ctx); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	if must(t, in.session.Run(w.ctx)); len(in.lines) != 3 {
		t.Errorf("got %q, want only pending and synced", in.lines)
	}
}
