package client

import (
	"context"

	"github.com/tickbus/tickbus/internal/seam"
	"github.com/tickbus/tickbus/internal/wire"
)

// requester lends a bus's connection to the packages below this one.
type requester struct{ bus *Bus }

func init() { seam.RequesterOf = func(bus any) seam.Requester { return requester{bus.(*Bus)} } }

func (r requester) Request(ctx context.Context, body wire.Body, once bool) (wire.Body, error) {
	reply, err := call[wire.Body](ctx, r.bus, request{frame: frameOf(body), once: once})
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
