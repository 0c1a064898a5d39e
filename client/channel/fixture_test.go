package channel_test

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tickbus/tickbus/client"
	"github.com/tickbus/tickbus/client/channel"
	"github.com/tickbus/tickbus/distributor"
)

var (
	quiet   = slog.New(slog.DiscardHandler)
	eagerly = channel.DeliverySettings{Logger: quiet, MaxRetryDelay: time.Millisecond}
)

// brief is a template that is easy to compare.
const brief = `{{if .Reset}}reset {{.Feed}}{{else if .Codec}}{{.Topic}}={{.Data}}{{if .Snapshot}}!{{end}}{{else if .Topic}}{{.Topic}} {{.Status}}{{else}}{{.Kind}}{{end}}`

func allOf(feed string) channel.Definition {
	return channel.Definition{Feeds: []channel.Feed{{Feed: feed}}, Template: brief}
}

// site is a distributor that keeps channels, and its owner's connection.
type site struct {
	*testing.T
	ctx    context.Context
	config distributor.Config
	server *distributor.Distributor
	bus    *client.Bus
}

func newSite(t *testing.T) *site {
	t.Parallel()
	dir, err := os.MkdirTemp("", "tb") // short enough for a socket
	s := &site{T: t, config: distributor.Config{Socket: filepath.Join(dir, "s"), DataDir: dir, Logger: quiet}}
	s.check(err)
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	s.ctx, s.server = ctx, must(distributor.Start(s.config))
	t.Cleanup(func() {
		cancel()
		s.check(errors.Join(s.server.Close(), os.RemoveAll(dir)))
	})
	s.bus = s.connect()
	return s
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (s *site) check(err error) { s.Helper(); s.expect(err, nil) }

func (s *site) expect(err, want error) {
	if s.Helper(); !errors.Is(err, want) {
		s.Fatalf("the error is %v, not %v", err, want)
	}
}

func (s *site) connect(options ...client.Option) *client.Bus {
	bus := must(client.Connect(s.ctx, s.config.Socket, append(options, client.Logger(quiet))...))
	s.Cleanup(func() { s.check(bus.Close()) })
	return bus
}

func (s *site) declare(name string, d channel.Definition) *channel.Channel {
	c := channel.Named(s.bus, name)
	s.check(c.Declare(s.ctx, d))
	return c
}

func (s *site) topic(feed, name string, options ...client.PublisherOption) *client.Topic {
	return must(must(s.bus.Publisher(s.ctx, feed, options...)).Topic(name))
}

func (s *site) await(c *channel.Channel, reached func(*channel.Info) bool) {
	for !reached(must(c.Info(s.ctx))) {
		time.Sleep(2 * time.Millisecond)
	}
}

// deliver runs a receiver until it has committed a batch with some text.
func (s *site) deliver(c *channel.Channel, last string, to channel.Receiver) {
	s.Helper()
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	s.expect(c.Deliver(ctx, channel.ReceiverFunc(func(ctx context.Context, b *channel.Batch) error {
		err := to.Receive(ctx, b)
		if err == nil && strings.Contains(string(b.Text), last) {
			cancel()
		}
		return err
	}), eagerly), context.Canceled)
}

// gives checks the next lines of a channel, which want separates by commas.
// Other orders of the same lines may be given.
func (s *site) gives(c *channel.Channel, want string, others ...string) {
	s.Helper()
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	got := ""
	err := c.Deliver(ctx, channel.ReceiverFunc(func(_ context.Context, b *channel.Batch) error {
		if got += strings.ReplaceAll(string(b.Text), "\n", ","); len(got) > len(want) {
			cancel()
		}
		return nil
	}), eagerly)
	if !slices.ContainsFunc(append(others, want), func(lines string) bool { return got == lines+"," }) {
		s.Fatalf("got %q (%v), want %q", got, err, want)
	}
}
