package jsonfeed

import (
	"bytes"

	"github.com/tickbus/tickbus/client"
	"github.com/tickbus/tickbus/internal/mergepatch"
	"github.com/tickbus/tickbus/internal/message"
)

// Message is a client.Message that knows its topic's state. A handler may use it
// only until it returns; Clone makes a copy to keep.
type Message struct {
	// Message is as it came, so a delta's Data is the patch. But a delta that
	// cannot be applied, or an image that is not JSON, has NoImage in place of Live.
	client.Message

	value []byte
	err   error // why there is no value
	sieve sieve
}

// Decode stores, as Unmarshal does, the topic's whole state after an image or a
// delta, or an event's body. An error concerns this message in this subscription
// alone; the next may decode.
func (m *Message) Decode(into any) error {
	if !m.Kind.HasData() {
		return m.sieve.decode(nil, message.Errorf(ErrNoValue, "feed %q: a %v message has no value", m.Feed, m.Kind), into)
	}
	return onTopic(m.Feed, m.Topic, m.sieve.decode(m.value, m.err, into))
}

// Clone returns a copy that can be decoded later, on any one goroutine.
func (m *Message) Clone() *Message {
	return &Message{Message: *m.Message.Clone(), value: bytes.Clone(m.value), err: m.err}
}

// Handler returns a handler for one subscription, which keeps its topics' states
// merged and passes every message on to handle: gaps, status and synced too.
func Handler(handle func(*Message)) func(*client.Message) {
	if handle == nil {
		return nil // for Subscribe to refuse
	}
	r := &receiver{states: states{}}
	return func(m *client.Message) {
		r.Message.Message = *m
		if r.value, r.err = r.take(m); r.err != nil && m.Kind != client.Event && m.Status == client.Live {
			r.Status = client.NoImage
		}
		handle(&r.Message)
	}
}

// receiver is one subscription's.
type receiver struct {
	Message
	states states
	folder mergepatch.Folder
	merged []byte // scratch
}

// maxStateBytes is the most that any publisher's image can be.
const maxStateBytes = 128 << 20

var errNoImage = message.Errorf(ErrNoValue, "there is no image to apply the delta to")

// take returns a message's value. State that cannot be kept right is dropped.
func (r *receiver) take(m *client.Message) (value []byte, err error) {
	if m.Kind == client.StatusChange {
		r.states.setStatus(m)
	}
	if !m.Kind.HasData() {
		return nil, nil
	}
	if err = checkBody(m); m.Kind == client.Event {
		return m.Data, err
	}
	if err == nil && m.Kind == client.Image {
		r.states.findOrAdd(m).set(m, m.Data)
		return m.Data, nil
	}
	if err == nil {
		value, err = r.apply(m)
	}
	if err != nil {
		r.states.drop(m)
	}
	return value, err
}

func (r *receiver) apply(delta *client.Message) ([]byte, error) {
	s := r.states.find(delta)
	if s == nil || delta.Status == client.NoImage {
		return nil, errNoImage
	}
	// A handler wrongly shared with a later subscription has had that one's snapshot.
	if delta.Seq != 0 && delta.Seq < s.seq {
		return s.value, nil
	}
	if r.merged = r.folder.Apply(r.merged[:0], s.value, delta.Data); len(r.merged) > maxStateBytes {
		r.merged = nil
		return nil, message.Errorf(client.ErrLimit, "the merged state is over the limit of %s", message.Bytes(maxStateBytes))
	}
	s.set(delta, r.merged)
	return s.value, nil
}

// checkBody lets JSON through on a raw feed, where only deltas mean something
// else. A send from no publisher has no codec.
func checkBody(m *client.Message) error {
	rawWillDo := m.Kind != client.Delta || m.Sent && m.Source == 0
	if m.Codec != client.JSON && (m.Codec != client.Raw || !rawWillDo) {
		return message.Errorf(client.ErrCodecMismatch, "the %v's codec is %v, not json", m.Kind, m.Codec)
	}
	return mergepatch.Check("the body", m.Data)
}
