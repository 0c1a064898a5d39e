package web

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"time"

	"github.com/tickbus/tickbus/client/queue"
	"github.com/tickbus/tickbus/internal/wire"
)

const (
	maxCallsPerSocket = 64
	maxCallTime       = 24 * time.Hour
)

// call replies from a goroutine of its own, so that later requests need not wait.
func (s *socket) call(req *request) error {
	timeout, err := milliseconds("timeout_ms", req.Timeout, maxCallTime)
	if err != nil {
		return err
	}
	if s.calls.Add(1) > maxCallsPerSocket {
		s.calls.Add(-1)
		return wire.Errorf(wire.Limit, "the socket has reached its limit of %d calls under way", maxCallsPerSocket)
	}
	params := make([]any, len(req.Params))
	for i, param := range req.Params {
		params[i] = param
	}
	s.running.Go(func() {
		ctx, cancel := context.WithTimeout(s.life, cmp.Or(timeout, requestTimeout))
		defer cancel()
		var result json.RawMessage
		err := queue.Named(s.bus, cmp.Or(req.Queue, req.Module)).Call(ctx, req.Module, req.Method, &result, params...)
		if s.calls.Add(-1); err != nil {
			s.reply(req.ID, err)
		} else {
			// A browser drops the connection at a text frame that is not UTF-8.
			s.out.put(item{ID: req.ID, OK: true, Result: bytes.ToValidUTF8(result, []byte("\uFFFD"))})
		}
	})
	return nil
}
