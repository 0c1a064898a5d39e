// Package states keeps each topic's state from a stream of messages, and hands
// it over as the snapshots that a joiner would get. A Table belongs to one goroutine.
package states

import (
	"encoding/binary"
	"iter"
	"slices"

	"github.com/tickbus/tickbus/client/market"
	"github.com/tickbus/tickbus/internal/mergepatch"
	"github.com/tickbus/tickbus/internal/message"
)

// Table is the state of one feed. The zero Table is empty.
type Table struct {
	topics []*Topic // in the order of their first messages
	index  index

	json   mergepatch.Folder
	bodies [][]byte
	folded []byte
}

// Topic is one name, with the state that each source has for it.
type Topic struct {
	// Mark is the caller's, to save it a second look-up by name.
	Mark   uint64
	name   string
	states []state  // the latest to have had an image is last
	one    [1]state // where states starts out, to save a cache miss
}

type state struct {
	source message.Source
	codec  message.Codec
	status message.Status
	reason message.Reason
	imaged bool
	inBook bool   // book is the image, and image is out of date
	seq    uint64 // of the image
	time   int64
	book   market.Book
	image  []byte
	deltas []byte // each a seq, a time, a size and a body
}

const (
	deltaHeaderBytes = 20
	// JSON deltas are folded once they outgrow their image and foldBytes. Raw ones,
	// which do not fold, cost the topic its image at keepBytes.
	foldBytes = 2 << 10
	keepBytes = 1 << 20
)

var le = binary.LittleEndian

// Over reports whether a status is the last that its source gives for a topic,
// unless the source starts the topic afresh.
func Over(status message.Status, reason message.Reason) bool {
	return status == message.Deleted || status == message.Pending ||
		status == message.Stale && (reason == message.Ended || reason == message.Died || reason == message.Superseded)
}

// Take applies a message to its topic.
func (t *Table) Take(topic *Topic, m *message.Message) {
	if m.Kind != message.Image && m.Kind != message.Delta && m.Kind != message.StatusChange || m.Sent && m.Source == 0 {
		return
	}
	i := len(topic.states) - 1
	if i < 0 || topic.states[i].source != m.Source {
		if i = topic.find(m); i < 0 {
			return
		}
	}
	s := &topic.states[i]
	s.status, s.reason = m.Status, m.Reason
	switch {
	case m.Kind == message.Image:
		s.codec, s.imaged, s.inBook, s.seq, s.time = m.Codec, true, false, m.Seq, m.Time
		s.image, s.deltas = append(s.image[:0], m.Data...), s.deltas[:0]
	case m.Status == message.NoImage || m.Kind == message.Delta && !s.imaged:
		s.dropImage()
	case m.Kind == message.Delta && s.codec == message.Market:
		if !s.inBook && s.book.ApplyImage(s.image) != nil || s.book.ApplyDelta(m.Data) != nil {
			s.dropImage()
		}
		s.inBook, s.seq, s.time = s.imaged, m.Seq, m.Time
	case m.Kind == message.Delta:
		t.addDelta(s, m)
	case m.Status == message.Pending:
		s.dropImage()
	case m.Status == message.Deleted || !s.imaged && Over(m.Status, m.Reason):
		topic.states = slices.Delete(topic.states, i, i+1)
	}
}

// find returns the index of a message's state, or -1 if there is none to keep.
// As with last values, what a source left behind goes when another has the topic.
func (t *Topic) find(m *message.Message) int {
	if m.Kind != message.StatusChange || m.Status == message.Deleted || m.Status == message.Pending {
		t.states = slices.DeleteFunc(t.states, func(s state) bool { return s.source != m.Source && Over(s.status, s.reason) })
	}
	i := slices.IndexFunc(t.states, func(s state) bool { return s.source == m.Source })
	switch {
	case i < 0 && m.Kind == message.StatusChange && m.Status != message.Pending && Over(m.Status, m.Reason):
		return -1
	case i < 0:
		t.states = append(t.states, state{source: m.Source, codec: m.Codec})
	case m.Kind == message.Image:
		s := t.states[i]
		t.states = append(slices.Delete(t.states, i, i+1), s)
	default:
		return i
	}
	return len(t.states) - 1
}

func (s *state) dropImage() {
	s.imaged, s.inBook, s.image, s.deltas = false, false, nil, nil
	if s.status == message.Live {
		s.status = message.NoImage
	}
}

func (t *Table) addDelta(s *state, m *message.Message) {
	s.deltas = le.AppendUint32(le.AppendUint64(le.AppendUint64(s.deltas, m.Seq), uint64(m.Time)), uint32(len(m.Data)))
	s.deltas = append(s.deltas, m.Data...)
	if len(s.deltas) > max(foldBytes, len(s.image)) && !t.fold(s) && len(s.deltas) > keepBytes {
		s.dropImage()
	}
}

func cutDelta(deltas []byte) (seq uint64, at int64, body, rest []byte) {
	end := deltaHeaderBytes + int(le.Uint32(deltas[16:]))
	return le.Uint64(deltas), int64(le.Uint64(deltas[8:])), deltas[deltaHeaderBytes:end], deltas[end:]
}

// fold leaves no deltas, or reports that the codec does not fold.
func (t *Table) fold(s *state) bool {
	if s.codec != message.JSON {
		return false
	}
	t.bodies = t.bodies[:0]
	for rest := s.deltas; len(rest) > 0; {
		var body []byte
		s.seq, s.time, body, rest = cutDelta(rest)
		t.bodies = append(t.bodies, body)
	}
	var err error
	t.folded, err = t.json.Fold(t.folded[:0], s.image, t.bodies)
	if s.image, s.deltas = append(s.image[:0], t.folded...), s.deltas[:0]; err != nil {
		s.dropImage()
	}
	return true
}

// All yields, for each topic and source, its image, any deltas that do not fold,
// and its status unless that is live. They have no Feed, and are good until the
// next are yielded. It forgets the topics that have no state.
func (t *Table) All() iter.Seq[[]message.Message] {
	return func(yield func([]message.Message) bool) {
		t.topics = slices.DeleteFunc(t.topics, func(topic *Topic) bool { return len(topic.states) == 0 })
		t.index.rebuild(t.topics)
		var group []message.Message
		for _, topic := range t.topics {
			for i := range topic.states {
				if group = t.appendState(group[:0], topic.name, &topic.states[i]); len(group) > 0 && !yield(group) {
					return
				}
			}
		}
	}
}

func (t *Table) appendState(dst []message.Message, topic string, s *state) []message.Message {
	if len(s.deltas) > 0 {
		t.fold(s)
	}
	status := message.Message{Topic: topic, Kind: message.StatusChange, Source: s.source, Codec: s.codec, Status: s.status, Reason: s.reason}
	if s.imaged {
		m := status
		m.Kind, m.Snapshot, m.Seq, m.Time, m.Data = message.Image, true, s.seq, s.time, s.image
		if s.inBook {
			t.folded = s.book.AppendImage(t.folded[:0])
			m.Data = t.folded
		}
		dst = append(dst, m)
		m.Kind = message.Delta
		for rest := s.deltas; len(rest) > 0; {
			m.Seq, m.Time, m.Data, rest = cutDelta(rest)
			dst = append(dst, m)
		}
	}
	if s.status != message.Live {
		dst = append(dst, status)
	}
	return dst
}
