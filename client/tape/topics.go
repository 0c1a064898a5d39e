package tape

import (
	"slices"

	"github.com/tickbus/tickbus/client/internal/states"
	"github.com/tickbus/tickbus/internal/message"
)

// topics is what a Reader has told its caller of each topic. It keeps a delta
// from looking live when the caller lacks something that came before it.
type topics struct {
	byName map[string]*topic
	all    []*topic
	// partial is set once the caller has missed a part of the tape.
	partial bool
}

type topic struct {
	name  string
	index int
	held  []held
}

// held is a source's state for a topic, as the caller has it.
type held struct {
	source message.Source
	codec  message.Codec
	whole  bool
}

func (ts *topics) find(name []byte) (*topic, error) {
	if t := ts.byName[string(name)]; t != nil {
		return t, nil
	}
	t := &topic{name: string(name), index: len(ts.all)}
	if message.CheckName("topic", t.name) != nil {
		return nil, errMalformed
	}
	if len(ts.all) == maxTopics {
		return nil, message.Errorf(message.ErrLimit, "it has a topic over the limit of %d", maxTopics)
	}
	if ts.byName == nil {
		ts.byName = map[string]*topic{}
	}
	ts.byName[t.name], ts.all = t, append(ts.all, t)
	return t, nil
}

// pass notes an entry on its way to the caller, and may change its status.
func (ts *topics) pass(m *Entry) {
	if m.Kind != message.Image && m.Kind != message.StatusChange && (m.Kind != message.Delta || !ts.partial) {
		return
	}
	t := ts.all[m.TopicIndex]
	i := slices.IndexFunc(t.held, func(h held) bool { return h.source == m.Source })
	switch over := states.Over(m.Status, m.Reason); {
	case over && i >= 0 && m.Kind == message.StatusChange:
		t.held = slices.Delete(t.held, i, i+1)
	case m.Kind == message.Image && i >= 0:
		t.held[i].whole = true
	case m.Kind == message.Image:
		t.held = append(t.held, held{m.Source, m.Codec, true})
	case i >= 0 && m.Status == message.NoImage:
		t.held[i].whole = false
	case ts.partial && m.Status == message.Live && (i >= 0 && !t.held[i].whole || i < 0 && m.Kind == message.Delta):
		m.Status = message.NoImage
	}
}

// spoil appends a status for each state that the caller has, and can no longer trust.
func (ts *topics) spoil(dst []Entry, blank Entry) []Entry {
	ts.partial = true
	for _, t := range ts.all {
		for i, h := range t.held {
			if e := blank; h.whole {
				e.Kind, e.Status, e.Topic, e.TopicIndex, e.Source, e.Codec = message.StatusChange, message.NoImage, t.name, t.index, h.source, h.codec
				dst, t.held[i].whole = append(dst, e), false
			}
		}
	}
	return dst
}

// forget is for a caller that has been given nothing so far.
func (ts *topics) forget() {
	ts.partial = true
	for _, t := range ts.all {
		t.held = t.held[:0]
	}
}
