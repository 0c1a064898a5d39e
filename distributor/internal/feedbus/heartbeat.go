package feedbus

import (
	"sync"
	"time"
)

const (
	adminFeed         = "__admin__"
	heartbeatTopic    = "heartbeat"
	heartbeatInterval = time.Second
)

// heartbeat is a client's interest in the listener's own topic, which no lane has.
type heartbeat struct {
	mu        sync.Mutex
	adds      int
	monitored bool
}

// note takes any subscribe or monitor request.
func (h *heartbeat) note(f *frame) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case f.feed != adminFeed:
	case f.kind == monitor:
		h.monitored = f.flag
	case f.topic != heartbeatTopic:
	case f.flag:
		h.adds++
	case h.adds > 0:
		h.adds--
	}
}

func (h *heartbeat) beat(out *outbox) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.adds > 0 || h.monitored {
		out.put(&frame{kind: publish, feed: adminFeed, topic: heartbeatTopic, flag: true})
	}
}
