package client

import (
	"context"
	"crypto/rand"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/tickbus/tickbus/internal/message"
	"github.com/tickbus/tickbus/internal/wire"
)

// Bus is a connection to a distributor. If the connection breaks, data keeps
// flowing, and the Bus reconnects and registers everything again by itself.
// Calls that need the distributor meanwhile wait for it, until their context ends.
type Bus struct {
	busConfig
	paths  []string
	secret []byte

	life context.Context
	end  context.CancelFunc
	done chan struct{} // closed when the receiving goroutine has ended

	// mu guards what follows, and the shared parts of all that is listed here.
	// A change and the frame that announces it are made under it together, so
	// registering again never races with either. Nothing blocks while holding it.
	mu         sync.Mutex
	conn       *wire.Conn // nil between connections
	instance   uint64     // of the distributor
	lastID     uint64     // of requests, subscriptions and notifiers
	requests   map[uint32]*request
	publishers map[*Publisher]bool // whether the distributor has accepted it
	sessions   map[*Session]struct{}
	watches    map[uint64]*watch
	notifiers  map[uint64]*Notifier
}

// Option configures Connect.
type Option func(*busConfig)

type busConfig struct {
	name string
	log  *slog.Logger
}

// Name sets how the client shows in status. The default is the program's name.
func Name(name string) Option { return func(c *busConfig) { c.name = name } }

// Logger sets where the client reports what no call returns: a lost
// connection, or a topic left with no image. The default is slog.Default.
func Logger(log *slog.Logger) Option { return func(c *busConfig) { c.log = log } }

// Connect connects to the distributor at address: the path of its socket, or
// several separated by commas to try in turn. The empty address is TICKBUS_ADDR,
// or else the user's default socket. If none is running, Connect keeps trying
// until ctx ends. The context has no effect once Connect has returned.
func Connect(ctx context.Context, address string, options ...Option) (*Bus, error) {
	b := &Bus{
		busConfig:  busConfig{name: filepath.Base(os.Args[0]), log: slog.Default()},
		secret:     []byte(rand.Text()),
		done:       make(chan struct{}),
		requests:   map[uint32]*request{},
		publishers: map[*Publisher]bool{},
		sessions:   map[*Session]struct{}{},
		watches:    map[uint64]*watch{},
		notifiers:  map[uint64]*Notifier{},
	}
	for _, option := range options {
		option(&b.busConfig)
	}
	err := message.CheckName("client", b.name)
	if err != nil {
		return nil, err
	}
	if b.paths, err = wire.SocketPaths(address); err != nil {
		return nil, err
	}
	if b.conn, b.instance, err = b.dial(ctx, true); err != nil {
		return nil, err
	}
	b.life, b.end = context.WithCancel(context.Background())
	go b.receive(b.conn)
	return b, nil
}

// ID returns the id by which others send to this client. It stays the same when
// the distributor restarts, and no other client can take it.
func (b *Bus) ID() string { return wire.ClientID(b.secret) }

// Close ends the bus's publishers, sessions and notifiers, and disconnects. It is
// safe while they are in use: nothing is unmapped under a handler or a publish.
// It cannot flush a batch, which belongs to its publisher's goroutine, so close
// publishers first.
func (b *Bus) Close() error {
	b.mu.Lock()
	b.end()
	for p := range b.publishers {
		p.end()
	}
	sessions, notifiers := slices.Collect(maps.Keys(b.sessions)), slices.Collect(maps.Values(b.notifiers))
	if b.conn != nil {
		b.conn.Cut(ErrClosed)
	}
	b.mu.Unlock()
	for _, s := range sessions {
		_ = s.Close() // never fails
	}
	for _, n := range notifiers {
		_ = n.Close()
	}
	<-b.done
	return nil
}

func (b *Bus) closed() bool { return b.life.Err() != nil }

func (b *Bus) nextID() uint64 {
	b.lastID++
	return b.lastID
}
