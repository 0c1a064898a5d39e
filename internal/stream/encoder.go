package stream

import (
	"cmp"
	"encoding/binary"
	"unsafe"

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
	// recent spares most messages the map. Hint is only a guess at where to look.
	recent []named
	hint   *uint32
	later  []*uint32 // the hints of the source's lanes that come after this one
	seq    uint64
	time   int64
}

type named struct {
	name  string
	topic uint32
	// lead is the topic's number and a seq's difference of 1, as they are written.
	lead     uint32
	leadSize uint8 // with the byte before them; 0 if they do not fit
}

func (c *outChannel) hinted() *named { return &c.recent[int(*c.hint)&(len(c.recent)-1)] }

// maxRecent bounds a channel's recent topics.
const maxRecent = 1 << 16

// Full reports whether the batch should be sent before any more is added.
func (e *Encoder) Full() bool { return len(e.batch) >= fullAt }

// Size returns the bytes in the batch.
func (e *Encoder) Size() int { return len(e.batch) }

// Sink takes batches, as a Sender does. It keeps no part of one.
type Sink interface {
	Write(batch []byte) error
	// TryWrite reports false, and does nothing, if Write might have to wait.
	TryWrite(batch []byte) bool
}

// FlushTo sends the batch, if there is one.
func (e *Encoder) FlushTo(s Sink) error {
	err := s.Write(e.batch)
	if e.batch = e.batch[:0]; cap(e.batch) > 4*wire.MaxChunk {
		e.batch = nil
	}
	return err
}

// TryFlushTo is FlushTo for a stand-in. It reports whether the batch has gone.
func (e *Encoder) TryFlushTo(s Sink) bool {
	if len(e.batch) > 0 && s.TryWrite(e.batch) {
		e.batch = e.batch[:0]
	}
	return len(e.batch) == 0
}

// Open starts a channel, whose messages follow seq. Hint is as for lane.Tracker, or nil.
// If the channel is open, it goes on, and takes one more Close to end.
func (e *Encoder) Open(subscription uint64, source message.Source, codec message.Codec, seq uint64, hint *uint32) {
	hint = cmp.Or(hint, new(uint32))
	if c := e.channels[channelKey{subscription, source}]; c != nil {
		c.later = append(c.later, hint)
		return
	}
	if e.lastID++; e.channels == nil {
		e.channels = map[channelKey]*outChannel{}
	}
	c := &outChannel{channelKey: channelKey{subscription, source}, id: e.lastID, topics: map[string]uint64{}, seq: seq}
	c.recent, c.hint = make([]named, 4), hint
	e.channels[c.channelKey], e.current = c, c
	e.numbers(opOpen, c.id, subscription, uint64(source), uint64(codec), seq)
}

// Close ends a channel, if it is open.
func (e *Encoder) Close(subscription uint64, source message.Source) {
	if c := e.channels[channelKey{subscription, source}]; c != nil && len(c.later) > 0 {
		c.hint, c.later = c.later[0], c.later[1:]
	} else if c != nil {
		if delete(e.channels, c.channelKey); e.current == c {
			e.current = nil
		}
		e.numbers(opClose, c.id)
	}
}

// CloseAll ends a subscription's channels.
func (e *Encoder) CloseAll(subscription uint64) {
	for key, c := range e.channels {
		if key.subscription == subscription {
			c.later = nil
			e.Close(subscription, key.source)
		}
	}
}

// Control adds a frame, in order with the messages.
func (e *Encoder) Control(f wire.Frame) {
	e.batch = appendBytes(append(e.batch, opControl), wire.Encode(f))
}

// Message adds one of a subscription's messages. It is written out for the usual
// one: live, with the next seq, on a recent topic, and with room for it.
func (e *Encoder) Message(subscription uint64, m *message.Message) {
	c, room, size := e.current, e.batch[len(e.batch):cap(e.batch)], len(m.Data)
	if c == nil || c.source != m.Source || c.subscription != subscription || m.Seq != c.seq+1 || !plain(m) || size >= 1<<14 || len(room) < plainFields+size {
		e.anyMessage(subscription, m)
		return
	}
	t := c.hinted()
	if t.leadSize == 0 || len(t.name) != len(m.Topic) || unsafe.StringData(t.name) != unsafe.StringData(m.Topic) && t.name != m.Topic {
		e.anyMessage(subscription, m)
		return
	}
	fields, at, step := (*[plainFields]byte)(room), uint(t.leadSize), zigzag(m.Time-c.time)
	binary.LittleEndian.PutUint64(fields[:], uint64(t.lead)<<8|uint64(m.Kind))
	for ; step >= 0x80; step, at = step>>7, at+1 {
		fields[at] = byte(step) | 0x80
	}
	if fields[at], at = byte(step), at+1; size >= 0x80 {
		fields[at], at = byte(size)|0x80, at+1
		fields[at] = byte(size >> 7)
	} else {
		fields[at] = byte(size)
	}
	c.seq, c.time, e.batch = m.Seq, m.Time, e.batch[:len(e.batch)+int(at)+1+size]
	copy(room[at+1:], m.Data)
}

func plain(m *message.Message) bool {
	return m.Kind.HasData() && m.Status == message.Live && !m.Snapshot && !m.Sent
}

func (e *Encoder) anyMessage(subscription uint64, m *message.Message) {
	c := e.current
	if c == nil || c.source != m.Source || c.subscription != subscription || m.Topic == "" {
		if c = e.channels[channelKey{subscription, m.Source}]; c == nil || m.Topic == "" {
			e.loose(subscription, m)
			return
		}
		e.current = c
		e.numbers(opUse, c.id)
	}
	topic := e.lookUp(c, m.Topic)
	b := e.batch
	if plain(m) {
		b = append(b, byte(m.Kind))
	} else {
		b = appendMarks(append(b, opMarked), m)
	}
	b = binary.AppendUvarint(b, topic)
	if m.Kind.HasData() {
		b = binary.AppendUvarint(b, zigzag(int64(m.Seq-c.seq)))
		b = binary.AppendUvarint(b, zigzag(m.Time-c.time))
		b = append(binary.AppendUvarint(b, uint64(len(m.Data))), m.Data...)
		c.seq, c.time = m.Seq, m.Time
	}
	e.batch = b
}

func zigzag(n int64) uint64 { return uint64(n<<1 ^ n>>63) }

// lookUp returns a topic's number, and names it if it is new.
func (e *Encoder) lookUp(c *outChannel, name string) uint64 {
	if t := c.hinted(); t.name == name {
		return uint64(t.topic)
	}
	topic, known := c.topics[name]
	if !known {
		topic = uint64(len(c.topics))
		c.topics[name] = topic
		e.batch = appendBytes(append(e.batch, opName), name)
		if len(c.topics) > len(c.recent) && len(c.recent) < maxRecent {
			c.recent = make([]named, 2*len(c.recent))
		}
	}
	t, lead := named{name: name, topic: uint32(topic)}, [binary.MaxVarintLen64 + 1]byte{}
	if size := binary.PutUvarint(lead[:], topic); size < 4 {
		lead[size] = 2
		t.lead, t.leadSize = binary.LittleEndian.Uint32(lead[:]), uint8(size+2)
	}
	*c.hinted() = t
	return topic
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
