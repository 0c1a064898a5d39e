package web

import (
	"context"
	"errors"
	"iter"
	"math"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tickbus/tickbus/client/queue"
	"github.com/tickbus/tickbus/distributor/internal/access"
	"github.com/tickbus/tickbus/internal/wire"
)

func (s *Server) addQueues() {
	s.handle("GET /api/v1/queues", (*call).queues)
	s.handle("GET /api/v1/queues/messages", (*call).queueMessages)
	s.handle("POST /api/v1/queues/{action}", (*call).changeQueue)
}

func (c *call) queues() (any, error) {
	name := c.FormValue("queue")
	if name == "" {
		all, err := queue.List(c.ctx, c.bus)
		return map[string]any{"queues": append([]queue.Info{}, all...)}, err
	}
	info, err := queue.Named(c.bus, name).Info(c.ctx)
	return map[string]any{"queues": []*queue.Info{info}}, err
}

func (c *call) changeQueue() (any, error) {
	var req struct {
		Queue string `json:"queue"`
		Group string `json:"group"`
	}
	if err := c.body(&req); err != nil {
		return nil, err
	}
	if !c.server.Policy().AllowsMonitorManage(c.id, req.Queue) {
		return nil, lacksAdmin(c.id, access.QueuePrefix+req.Queue)
	}
	q := queue.Named(c.bus, req.Queue)
	actions := map[string]func(context.Context) error{
		"pause": q.Pause, "resume": q.Resume, "remove": q.Remove,
		"declare": func(ctx context.Context) error { return q.Declare(ctx, queue.Settings{}) },
	}
	if g := q.Group(req.Group); req.Group != "" {
		actions = map[string]func(context.Context) error{
			"pause": g.Pause, "resume": g.Resume, "remove": g.Remove,
			"declare": func(ctx context.Context) error { return g.Declare(ctx, queue.GroupSettings{}) },
		}
	}
	action := actions[c.PathValue("action")]
	if action == nil {
		return nil, wire.Errorf(wire.Unsupported, "%.32q is not declare, pause, resume or remove", c.PathValue("action"))
	}
	return struct{}{}, action(c.ctx)
}

type queueEntry struct {
	Offset  uint64            `json:"offset"`
	Time    time.Time         `json:"time"`
	ID      string            `json:"id"`
	Tag     string            `json:"tag,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
	Size    int               `json:"size"`
	Body    *string           `json:"body,omitempty"`
	Base64  []byte            `json:"body_base64,omitempty"`
}

const (
	maxEntries = 200
	// maxPreview is how much of a body the API gives.
	maxPreview = 4 << 10
)

func (c *call) queueMessages() (any, error) {
	limit, err := c.number("limit", 50, maxEntries)
	if err != nil {
		return nil, err
	}
	found, latest, err := c.findMessages(queue.Named(c.bus, c.FormValue("queue")), limit)
	if err != nil {
		return nil, err
	}
	entries := []queueEntry{}
	for e, err := range found {
		if err != nil {
			return nil, err
		}
		if uint64(len(entries)) == limit {
			break
		}
		entries = append(entries, preview(e))
	}
	if latest {
		slices.Reverse(entries)
	}
	return map[string]any{"messages": entries}, nil
}

func (c *call) findMessages(q *queue.Queue, limit uint64) (found iter.Seq2[*queue.Entry, error], latest bool, err error) {
	info, err := q.Info(c.ctx) // so that a missing queue is not taken for a missing message
	if err != nil {
		return nil, false, err
	}
	switch id, from := c.FormValue("id"), c.FormValue("from"); {
	case id != "":
		return func(yield func(*queue.Entry, error) bool) {
			if e, err := q.WithID(c.ctx, id); !errors.Is(err, queue.ErrNotFound) {
				yield(e, err)
			}
		}, false, nil
	case from != "":
		since, err := time.Parse(time.RFC3339, from)
		if err != nil {
			return nil, false, wire.Errorf(wire.Invalid, "the time %.64q must be like 2026-01-30T14:30:00Z", from)
		}
		return q.Between(c.ctx, since, time.Time{}), false, nil
	}
	offset, err := c.number("offset", info.Next-min(limit, info.Next), math.MaxInt64)
	return q.From(c.ctx, max(offset, 1)), c.FormValue("offset") == "", err
}

func preview(e *queue.Entry) queueEntry {
	entry := queueEntry{Offset: e.Offset, Time: e.Time.UTC(), ID: e.ID, Tag: e.Tag, Headers: e.Headers, Size: len(e.Body)}
	if start := e.Body[:min(len(e.Body), maxPreview)]; utf8.Valid(e.Body) {
		entry.Body = new(strings.ToValidUTF8(string(start), ""))
	} else {
		entry.Base64 = start
	}
	return entry
}
