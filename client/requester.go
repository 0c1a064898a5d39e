package client

import (
	"context"
	"time"

	"github.com/tickbus/tickbus/internal/seam"
	"github.com/tickbus/tickbus/internal/wire"
)

// requester lends a bus's connection to the packages below this one.
type requester struct{ bus *Bus }

func init() { seam.RequesterOf = func(bus any) seam.Requester { return requester{bus.(*Bus)} } }

func (r requester) Request(ctx context.Context, body wire.Body, once bool) (wire.Body, error) {
	frame := func() (wire.Frame, error) {
		// The time spent waiting for a connection must not put a call's deadline off.
		if c, isCall := body.(*wire.Call); isCall {
			if deadline, ok := ctx.Deadline(); ok {
				c.Timeout = max(min(c.Timeout, time.Until(deadline)), 1)
			}
		}
		return wire.Frame{Body: body}, nil
	}
	reply, err := call[wire.Body](ctx, r.bus, request{frame: frame, once: once})
	if refusal, ok := reply.(*wire.Error); ok {
		return nil, refusal
	}
	return reply, err
}

func (r requester) Post(body wire.Body) {
	r.bus.mu.Lock()
	defer r.bus.mu.Unlock()
	r.bus.post(body)
}
