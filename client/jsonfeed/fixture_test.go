package jsonfeed_test

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/tickbus/tickbus/client"
	"github.com/tickbus/tickbus/client/jsonfeed"
	"github.com/tickbus/tickbus/distributor"
)

func init() { _ = flag.Set("rapid.seed", "7386") } // a flag on the command line replaces it

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// privateBus stands for client.Connect(ctx, "").
func privateBus(ctx context.Context) (bus *client.Bus, stop func()) {
	dir, quiet := must(os.MkdirTemp("", "tickbus")), slog.New(slog.DiscardHandler)
	d := must(distributor.Start(distributor.Config{Socket: filepath.Join(dir, "bus"), Fresh: true, Logger: quiet}))
	bus = must(client.Connect(ctx, d.Addr(), client.Logger(quiet)))
	return bus, func() {
		check(bus.Close())
		check(d.Close())
		check(os.Remove(dir))
	}
}

// feed is a bus with a publisher of topic T on feed F.
type feed struct {
	ctx   context.Context
	bus   *client.Bus
	pub   *jsonfeed.Publisher
	topic *jsonfeed.Topic
}

func newFeed(t interface{ Cleanup(func()) }, options ...client.PublisherOption) *feed {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute) // only a broken test reaches it
	bus, stop := privateBus(ctx)
	t.Cleanup(func() { stop(); cancel() })
	return (&feed{ctx: ctx, bus: bus}).another(options...)
}

// another opens a second publisher of the same topic.
func (f *feed) another(options ...client.PublisherOption) *feed {
	pub := must(jsonfeed.NewPublisher(f.ctx, f.bus, "F", append(options, client.RingSize(8<<10))...))
	return &feed{f.ctx, f.bus, pub, must(pub.Topic("T"))}
}

// raw returns the topic's handle that checks nothing.
func (f *feed) raw() *client.Topic { return must(f.pub.Publisher.Topic("T")) }

// reader keeps what one subscription gets.
type reader struct {
	ctx     context.Context
	session *client.Session
	got     []*jsonfeed.Message
}

// subscribe returns once the join is over.
func (f *feed) subscribe() *reader {
	r := &reader{ctx: f.ctx, session: f.bus.Session()}
	must(r.session.Subscribe(f.ctx, "F", "*", jsonfeed.Handler(func(m *jsonfeed.Message) { r.got = append(r.got, m.Clone()) })))
	r.until(func() bool { return len(r.got) > 0 && r.got[len(r.got)-1].Kind == client.Synced })
	r.got = r.got[:len(r.got)-1]
	return r
}

func (r *reader) until(done func() bool) {
	for must(r.session.Poll()) > 0 || !done() {
		check(r.ctx.Err())
	}
}

// expect compares the next messages, as "kind status body → value or error".
func (r *reader) expect(t *testing.T, want ...string) {
	t.Helper()
	r.until(func() bool { return len(r.got) >= len(want) })
	var got []string
	for _, m := range r.got {
		got = append(got, describe(m))
	}
	if r.got = nil; !cmp.Equal(want, got) {
		t.Fatal(cmp.Diff(want, got))
	}
}

func describe(m *jsonfeed.Message) string {
	var tree any
	switch err := m.Decode(&tree); {
	case m.Kind == client.StatusChange:
		return m.Status.String()
	case !m.Kind.HasData():
		return m.Kind.String()
	case err != nil:
		return fmt.Sprintf("%v %v %s → %v", m.Kind, m.Status, m.Data, err)
	}
	return fmt.Sprintf("%v %v %s → %v", m.Kind, m.Status, m.Data, tree)
}
