package jsonfeed

import (
	"slices"

	"github.com/tickbus/tickbus/client"
)

// states has, for each topic, the state from each source, oldest source first.
// A gap changes nothing here: a topic that it touched gets a snapshot or a status
// before its next delta.
type states map[topicKey][]state

type topicKey struct{ feed, topic string }

type state struct {
	source client.Source
	seq    uint64
	stale  bool
	value  []byte
}

// maxStaleSources bounds a topic's states from sources that are stale but have
// not ended. They may go on from there, and nothing says when they never will.
const maxStaleSources = 8

func keyOf(m *client.Message) topicKey { return topicKey{m.Feed, m.Topic} }

func (s *state) set(m *client.Message, value []byte) {
	s.seq, s.stale, s.value = m.Seq, m.Status == client.Stale, append(s.value[:0], value...)
}

func (ss states) find(m *client.Message) *state {
	sources := ss[keyOf(m)]
	for i := range sources {
		if sources[i].source == m.Source {
			return &sources[i]
		}
	}
	return nil
}

func (ss states) findOrAdd(m *client.Message) *state {
	if s := ss.find(m); s != nil {
		return s
	}
	sources, stale := ss[keyOf(m)], 0
	for i := len(sources) - 1; i >= 0; i-- {
		if !sources[i].stale {
			continue
		}
		if stale++; stale > maxStaleSources {
			sources = slices.Delete(sources, i, i+1)
		}
	}
	sources = append(sources, state{source: m.Source})
	ss[keyOf(m)] = sources
	return &sources[len(sources)-1]
}

func (ss states) drop(m *client.Message) {
	key := keyOf(m)
	if ss[key] = slices.DeleteFunc(ss[key], func(s state) bool { return s.source == m.Source }); len(ss[key]) == 0 {
		delete(ss, key)
	}
}

func (ss states) setStatus(m *client.Message) {
	stateless := m.Status == client.NoImage || m.Status == client.Deleted || m.Status == client.Pending
	if stateless || m.Reason == client.Ended || m.Reason == client.Died {
		ss.drop(m)
	} else if s := ss.find(m); s != nil {
		s.stale = m.Status != client.Live
	}
}
