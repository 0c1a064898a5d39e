package client

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tickbus/tickbus/internal/wire"
)

// request waits for the distributor's reply. Its functions run under Bus.mu.
type request struct {
	frame func() (wire.Frame, error) // made anew for each connection
	done  func(wire.Body, error)
	// once fails the request if its connection breaks, instead of repeating it.
	once   bool
	posted bool
}

func frameOf(body wire.Body) func() (wire.Frame, error) {
	return func() (wire.Frame, error) { return wire.Frame{Body: body}, nil }
}

// post sends a frame that wants no reply. Between connections it is dropped:
// the next distributor learns the outcome from what is registered again.
func (b *Bus) post(body wire.Body) {
	if b.conn != nil {
		b.conn.Post(wire.Frame{Body: body})
	}
}

func (b *Bus) start(r *request) (id uint32) {
	for id == 0 || b.requests[id] != nil {
		id = uint32(b.nextID())
	}
	b.requests[id] = r
	if b.conn != nil {
		b.transmit(id, r)
	}
	return id
}

func (b *Bus) transmit(id uint32, r *request) {
	f, err := r.frame()
	if err != nil {
		delete(b.requests, id)
		r.done(nil, err)
		return
	}
	f.ID, r.posted = id, true
	b.conn.Post(f)
}

func (b *Bus) openRequests() []uint32 { return slices.Sorted(maps.Keys(b.requests)) }

// call makes a request and waits for its reply. If r.done is set, it sees the
// reply first, in order with the distributor's pushes.
func call[Reply wire.Body](ctx context.Context, b *Bus, r request) (reply Reply, err error) {
	if err := ctx.Err(); err != nil {
		return reply, err
	}
	var body wire.Body
	var failure error
	answered, first := make(chan struct{}), r.done
	r.done = func(got wire.Body, err error) {
		if body, failure = got, err; first != nil {
			first(got, err)
		}
		close(answered)
	}
	b.mu.Lock()
	id := b.start(&r)
	b.mu.Unlock()

	select {
	case <-answered:
	case <-ctx.Done():
	case <-b.life.Done():
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	unanswered := b.requests[id] == &r
	delete(b.requests, id)
	switch {
	case body != nil:
		return replyAs[Reply](body)
	case b.closed():
		return reply, fmt.Errorf("the bus is %w", ErrClosed)
	case !unanswered:
		return reply, failure
	case b.conn == nil:
		return reply, fmt.Errorf("%w is running (%w)", ErrNoDistributor, ctx.Err())
	}
	return reply, fmt.Errorf("waiting for the distributor's reply: %w", ctx.Err())
}

func replyAs[Reply wire.Body](body wire.Body) (Reply, error) {
	reply, ok := body.(Reply)
	if ok {
		return reply, nil
	}
	if refusal, ok := body.(*wire.Error); ok {
		return reply, refusal
	}
	return reply, wire.Errorf(wire.Malformed, "the distributor's reply is an unexpected %s frame", wire.Name(body))
}

// restoreRetry is the pause before asking again for what a new distributor refused.
const restoreRetry = time.Second

// restore registers something again after a reconnection. Nobody waits for the
// answer, so a refusal is logged, and the request repeated while it is wanted.
func (b *Bus) restore(what, feed string, wanted func() bool, frame func() (wire.Frame, error)) {
	conn, logged := b.conn, false
	var try func()
	try = func() {
		b.start(&request{frame: frame, once: true, done: func(body wire.Body, err error) {
			if refusal, ok := body.(*wire.Error); ok {
				err = refusal
			}
			if err == nil || errors.Is(err, ErrInterrupted) {
				return
			}
			if !logged {
				logged = true
				go b.log.Error("could not register a "+what+" again. Still trying", "feed", feed, "error", err)
			}
			time.AfterFunc(restoreRetry, func() {
				b.mu.Lock()
				defer b.mu.Unlock()
				if b.conn == conn && wanted() {
					try()
				}
			})
		}})
	}
	try()
}
