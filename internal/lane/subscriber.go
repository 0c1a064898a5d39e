package lane

import (
	"slices"
	"sync/atomic"

	"github.com/tickbus/tickbus/internal/message"
	"github.com/tickbus/tickbus/internal/pattern"
)

// Subscriber is one subscription, as all the followers of its feed see it.
// Except for Closed, it belongs to the session's goroutine.
type Subscriber struct {
	Patterns pattern.Set
	Handler  func(*message.Message)
	// Closed stops deliveries. Whoever sets it must also interrupt the followers.
	Closed atomic.Bool
	// While Collecting, followers add each topic that their source has to Claimed.
	Collecting bool
	Claimed    []string
}

// Deliver calls the handler, unless the subscription has ended.
func (s *Subscriber) Deliver(m *message.Message) {
	if !s.Closed.Load() {
		s.Handler(m)
	}
}

// tap is a subscriber on one lane.
type tap struct {
	*Subscriber
	epoch uint32 // when it was added
	from  uint64 // it has no claim on the records below this position
	due   int    // the walk's progress at which it has been all the way round
}

// taps finds the subscribers of a topic. A tap is named by its index in all,
// and a removed one leaves a zero tap for the next to take.
type taps struct {
	all   []tap
	free  []uint32
	index map[*Subscriber]uint32
	exact map[string][]uint32
	wild  []uint32
}

func (ts *taps) add(t tap) {
	if ts.index == nil {
		ts.index, ts.exact = map[*Subscriber]uint32{}, map[string][]uint32{}
	}
	i := uint32(len(ts.all))
	if n := len(ts.free); n > 0 {
		i, ts.free = ts.free[n-1], ts.free[:n-1]
		ts.all[i] = t
	} else {
		ts.all = append(ts.all, t)
	}
	ts.index[t.Subscriber] = i
	names, all := t.Patterns.Names()
	if !all {
		ts.wild = append(ts.wild, i)
		return
	}
	for _, name := range names {
		ts.exact[name] = append(ts.exact[name], i)
	}
}

func (ts *taps) remove(s *Subscriber) {
	i, ok := ts.index[s]
	if !ok {
		return
	}
	same := func(j uint32) bool { return j == i }
	ts.wild = slices.DeleteFunc(ts.wild, same)
	names, _ := s.Patterns.Names()
	for _, name := range names {
		if ts.exact[name] = slices.DeleteFunc(ts.exact[name], same); len(ts.exact[name]) == 0 {
			delete(ts.exact, name)
		}
	}
	delete(ts.index, s)
	ts.all[i], ts.free = tap{}, append(ts.free, i)
}

// appendMatches appends the taps added after an epoch that want a topic.
func (ts *taps) appendMatches(dst []uint32, topic string, after uint32) []uint32 {
	for _, i := range ts.exact[topic] {
		if ts.all[i].epoch > after {
			dst = append(dst, i)
		}
	}
	for _, i := range ts.wild {
		if t := &ts.all[i]; t.epoch > after && t.Patterns.Match(topic) {
			dst = append(dst, i)
		}
	}
	return dst
}

func (ts *taps) deliverToAll(m *message.Message) {
	for i := range ts.all {
		if s := ts.all[i].Subscriber; s != nil {
			s.Deliver(m)
		}
	}
}
