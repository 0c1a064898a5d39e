package client

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"strings"
	"time"

	"github.com/tickbus/tickbus/internal/wire"
	"github.com/tickbus/tickbus/shm"
)

const (
	handshakeTimeout = 5 * time.Second
	firstRetry       = 5 * time.Millisecond
	slowestRetry     = wire.ReturnGrace / 3
)

// dial tries the sockets in turn until one answers or ctx ends. The first time,
// a refusal that waiting will not mend is an error at once.
func (b *Bus) dial(ctx context.Context, first bool) (*wire.Conn, uint64, error) {
	where, logged := strings.Join(b.paths, ","), ""
	for delay := firstRetry; ; delay = min(2*delay, slowestRetry) {
		var cause error
		refusals := 0
		for _, path := range b.paths {
			conn, instance, err := b.greet(ctx, path)
			if err == nil {
				return conn, instance, nil
			}
			if _, refused := errors.AsType[*wire.Error](err); refused || errors.Is(err, os.ErrPermission) {
				cause = fmt.Errorf("connecting to %s: %w", path, err)
				refusals++
			}
		}
		switch {
		case first && refusals == len(b.paths):
			return nil, 0, cause
		case first && delay == firstRetry && ctx.Err() == nil:
			b.log.Warn("no distributor is running; start one with `tickbus serve`. Still trying", "bus", where)
		case cause != nil && cause.Error() != logged:
			logged = cause.Error()
			b.log.Warn("the distributor refuses this client. Still trying", "error", cause)
		}
		select {
		case <-ctx.Done():
			return nil, 0, fmt.Errorf("%w answers at %s; start one with `tickbus serve` (%w)", ErrNoDistributor, where, ctx.Err())
		case <-time.After(delay/2 + rand.N(delay/2)):
		}
	}
}

func (b *Bus) greet(ctx context.Context, path string) (*wire.Conn, uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	socket, err := new(net.Dialer).DialContext(ctx, "unix", path)
	if err != nil {
		return nil, 0, err
	}
	conn := wire.NewConn(socket.(*net.UnixConn), 0)
	stop := context.AfterFunc(ctx, func() { conn.Cut(ctx.Err()) })
	conn.Post(wire.Frame{ID: 1, Body: &wire.Hello{
		Magic: wire.Magic, MinVersion: wire.Version, MaxVersion: wire.Version, Secret: b.secret, Name: b.name,
	}})
	f, err := conn.Receive(wire.MaxHello)
	shm.CloseAll(f.Files)
	if !stop() {
		err = ctx.Err()
	}
	var welcome *wire.Welcome
	if err == nil {
		welcome, err = replyAs[*wire.Welcome](f.Body)
	}
	if err == nil && welcome.Version != wire.Version {
		err = wire.Errorf(wire.Unsupported, "the distributor chose protocol version %d and the client speaks %d; upgrade the older side", welcome.Version, wire.Version)
	}
	if err != nil {
		conn.Close()
		return nil, 0, err
	}
	return conn, welcome.Instance, nil
}

// receive reads from the distributor, and reconnects, until the bus is closed.
func (b *Bus) receive(conn *wire.Conn) {
	defer close(b.done)
	for {
		cause := b.readFrames(conn)
		conn.Close()
		b.disconnected()
		if b.closed() {
			return
		}
		b.log.Warn("lost the distributor; local data keeps flowing. Reconnecting", "cause", cause)
		var instance uint64
		var err error
		if conn, instance, err = b.dial(b.life, false); err != nil {
			return
		}
		b.reconnected(conn, instance)
	}
}

func (b *Bus) readFrames(conn *wire.Conn) error {
	for {
		f, err := conn.Receive(wire.MaxReply)
		if err != nil {
			return err
		}
		if offer, ok := f.Body.(*wire.Offer); ok {
			b.takeOffer(offer, f.Files)
			continue
		}
		shm.CloseAll(f.Files)
		if reason, ok := f.Body.(*wire.Error); ok && f.ID == 0 {
			return reason
		}
		b.dispatch(f)
	}
}

// dispatch ignores a push that it does not know, or whose addressee has gone.
func (b *Bus) dispatch(f wire.Frame) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if r := b.requests[f.ID]; r != nil {
		delete(b.requests, f.ID)
		r.done(f.Body, nil)
		return
	}
	switch body := f.Body.(type) {
	case *wire.Missed:
		if w := b.watches[body.Watch]; w != nil {
			w.missed(body.Sources)
		}
	case *wire.Delivery:
		if w := b.watches[body.Watch]; w != nil {
			w.received(&body.Parcel)
		}
	case *wire.Notice:
		if n := b.notifiers[body.Notifier]; n != nil {
			n.notice(body)
		}
	}
}

func (b *Bus) disconnected() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.conn = nil
	for id, r := range b.requests {
		if r.once && r.posted {
			delete(b.requests, id)
			r.done(nil, ErrInterrupted)
		}
	}
}

// reconnected registers everything again, and then repeats the open requests.
func (b *Bus) reconnected(conn *wire.Conn, instance uint64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed() {
		conn.Cut(ErrClosed)
		return
	}
	b.conn, b.instance = conn, instance
	open := b.openRequests()
	for p, accepted := range b.publishers {
		if accepted {
			b.restore("publisher", p.feed, func() bool { return b.publishers[p] }, p.registration)
		}
	}
	for _, w := range b.watches {
		w.restore()
	}
	for _, n := range b.notifiers {
		n.restore()
	}
	for _, id := range open {
		b.transmit(id, b.requests[id])
	}
}
