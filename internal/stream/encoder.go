package stream

import (
	"encoding/binary"

	"github.com/tickbus/tickbus/internal/message"
	"github.com/tickbus/tickbus/internal/wire"
)

// A record is one of these bytes and its fields. 1 to 3 are an image, a delta and
// an event with nothing special about them.
const (
	opMarked  = 4
	opLoose   = 5
	opOpen    = 6
	opUse     = 7
	opName    = 8
	opClose   = 9
	opControl = 10

	flagSnapshot = 1
	flagSent     = 2
)

// fullAt leaves room for one more ordinary message in the chunk.
const fullAt = wire.MaxChunk - 4<<10

// Encoder appends records to a batch. It belongs to one goroutine.
type Encoder struct {
	batch    []byte
	channels map[channelKey]*outChannel
	current  *outChannel
	lastID   uint64
}

// A channel is one subscription's messages from one source. It names each topic
// once, and gives seqs and times as differences.
type channelKey struct {
	subscription uint64
	source       message.Source
}

type outChannel struct {
	channelKey
	id     uint64
	topics map[string]uint64
	seq    uint64
	time   int64
}

// Full reports whether the batch should be sent before any more is added.
func (e *Encoder) Full() bool { return len(e.batch) >= fullAt }

// FlushTo sends the batch, if there is one.
func (e *Encoder) FlushTo(s *Sender) error {
	err := s.Write(e.batch)
	if e.batch = e.batch[:0]; cap(e.batch) > 4*wire.MaxChunk {
		e.batch = nil
	}
	return err
}

// Open starts a channel, whose messages follow seq.
func (e *Encoder) Open(subscription uint64, source message.Source, codec message.Codec, seq uint64) {
	e.Close(subscription, source)
	if e.lastID++; e.channels == nil {
		e.channels = map[channelKey]*outChannel{}
	}
	c := &outChannel{channelKey: channelKey{subscription, source}, id: e.lastID, topics: map[string]uint64{}, seq: seq}
	e.channels[c.channelKey], e.current = c, c
	e.numbers(opOpen, c.id, subscription, uint64(source), uint64(codec), seq)
}

// Close ends a channel, if it is open.
func (e *Encoder) Close(subscription uint64, source message.Source) {
	if c := e.channels[channelKey{subscription, source}]; c != nil {
		if delete(e.channels, c.channelKey); e.current == c {
			e.current = nil
		}
		e.numbers(opClose, c.id)
	}
}

// CloseAll ends a subscription's channels.
func (e *Encoder) CloseAll(subscription uint64) {
	for key := range e.channels {
		if key.subscription == subscription {
			e.Close(subscription, key.source)
		}
	}
}

// Control adds a frame, in order with the messages.
func (e *Encoder) Control(f wire.Frame) {
	e.batch = appendBytes(append(e.batch, opControl), wire.Encode(f))
}

// Message adds one of a subscription's messages.
func (e *Encoder) Message(subscription uint64, m *message.Message) {
	c, key := e.current, channelKey{subscription, m.Source}
	if c == nil || c.channelKey != key || m.Topic == "" {
		if c = e.channels[key]; c == nil || m.Topic == "" {
			e.loose(subscription, m)
			return
		}
		e.current = c
		e.numbers(opUse, c.id)
	}
	topic, named := c.topics[m.Topic]
	if !named {
		topic = uint64(len(c.topics))
		c.topics[m.Topic] = topic
		e.batch = appendBytes(append(e.batch, opName), m.Topic)
	}
	b := e.batch
	if m.Kind.HasData() && m.Status == message.Live && !m.Snapshot && !m.Sent {
		b = append(b, byte(m.Kind))
	} else {
		b = appendMarks(append(b, opMarked), m)
	}
	b = binary.AppendUvarint(b, topic)
	if m.Kind.HasData() {
		b = binary.AppendVarint(b, int64(m.Seq-c.seq))
		b = binary.AppendVarint(b, m.Time-c.time)
		b = appendBytes(b, m.Data)
		c.seq, c.time = m.Seq, m.Time
	}
	e.batch = b
}

// loose adds a message that is in no channel.
func (e *Encoder) loose(subscription uint64, m *message.Message) {
	e.numbers(opLoose, subscription, uint64(m.Source), uint64(m.Codec), m.Seq, uint64(m.Time), m.Lost)
	e.batch = appendBytes(appendBytes(appendMarks(e.batch, m), m.Topic), m.Data)
}

func (e *Encoder) numbers(op byte, numbers ...uint64) {
	e.batch = append(e.batch, op)
	for _, n := range numbers {
		e.batch = binary.AppendUvarint(e.batch, n)
	}
}

func appendMarks(b []byte, m *message.Message) []byte {
	var flags byte
	if m.Snapshot {
		flags |= flagSnapshot
	}
	if m.Sent {
		flags |= flagSent
	}
	return append(b, byte(m.Kind), flags, byte(m.Status), byte(m.Reason))
}

func appendBytes[T string | []byte](b []byte, data T) []byte {
	return append(binary.AppendUvarint(b, uint64(len(data))), data...)
}
