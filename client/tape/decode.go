package tape

import (
	"errors"

	"github.com/tickbus/tickbus/internal/message"
)

// decoder gives the messages of one block. It trusts nothing in it.
type decoder struct {
	columns [columns]cursor
	overrun bool
	left    uint32
	feed    string
	shapes  [newShape]shape
	topics  []blockTopic
	seqs    seqs
	body    []byte
	names   *topics

	time, timeUnit   int64
	clock, clockUnit int64
}

type blockTopic struct {
	*topic
	trend
}

var errMalformed = errors.New("its checksum is right but its contents break the format")

// start takes a block's decompressed body: the size of each column, and then the columns.
func (d *decoder) start(h *header, body []byte) error {
	d.overrun = false
	all := cursor{data: body, overrun: &d.overrun}
	var sizes [columns]uint64
	for i := range sizes {
		sizes[i] = all.uvarint()
	}
	for i, size := range sizes {
		d.columns[i] = cursor{data: all.bytes(size), overrun: &d.overrun}
	}
	feed := string(d.columns[tableColumn].text())
	if d.overrun || all.at != len(body) || sizes[slotColumn] != uint64(h.count) || message.CheckName("feed", feed) != nil {
		return errMalformed
	}
	clear(d.shapes[:])
	d.left, d.feed, d.seqs, d.topics = h.count, feed, seqs{}, append(d.topics[:0], blockTopic{topic: &noTopic})
	d.time, d.timeUnit, d.clock, d.clockUnit = 0, 0, h.clock, 0
	return nil
}

// next fills an entry, and returns its topic. There must be one left.
func (d *decoder) next(e *Entry) (*topic, error) {
	c := &d.columns
	slot := c[slotColumn].data[len(c[slotColumn].data)-int(d.left)]
	if d.left--; slot == newShape {
		if slot = d.readShape(); slot == newShape {
			return nil, errMalformed
		}
	}
	s := &d.shapes[slot]
	index := c[topicColumn].small()
	if index == uint64(len(d.topics)) {
		t, err := d.names.find(c[tableColumn].text())
		if err != nil {
			return nil, err
		}
		d.topics = append(d.topics, blockTopic{topic: t})
	}
	if index >= uint64(len(d.topics)) || s.kind == 0 || index == 0 && needsTopic(s.kind) {
		return nil, errMalformed
	}
	t := &d.topics[index]
	e.Feed, e.Topic, e.TopicIndex, e.Source = d.feed, t.name, t.index, s.source
	e.Kind, e.Codec, e.Status, e.Reason = s.kind, s.codec, s.status, s.reason
	e.Snapshot, e.Sent = s.flags&isSnapshot != 0, s.flags&isSent != 0
	e.Seq, e.Time, e.Lost = 0, 0, 0

	if s.flags&(nextSeq|hasSeq) != 0 {
		seq, step := d.seqs.of(s.source), int64(1)
		if s.flags&hasSeq != 0 {
			step = unzigzag(c[seqColumn].uvarint())
		}
		*seq += uint64(step)
		e.Seq = *seq
	}
	if s.flags&hasTime != 0 {
		d.time += c[timeColumn].scaled(&d.timeUnit)
		e.Time = d.time
	}
	if s.flags&hasClock != 0 {
		d.clock += c[clockColumn].scaled(&d.clockUnit)
	} else if s.ticks() {
		d.clock = max(d.clock, e.Time)
	}
	if e.Clock = d.clock; s.flags&hasLost != 0 {
		e.Lost = c[countColumn].uvarint()
	}
	switch {
	case s.flags&isPacked != 0:
		e.Data = d.unpack(s, &t.trend)
	case s.kind.HasData():
		e.Data = c[dataColumn].bytes(c[countColumn].uvarint())
	default:
		e.Data = nil
	}
	if d.overrun {
		return nil, errMalformed
	}
	return t.topic, nil
}

// readShape returns the shape's slot, or newShape if it is malformed.
func (d *decoder) readShape() byte {
	table := &d.columns[tableColumn]
	b := table.bytes(14)
	if b == nil || b[0] == newShape {
		return newShape
	}
	s := shape{
		kind: message.Kind(b[1]), codec: message.Codec(b[2]), status: message.Status(b[3]), reason: message.Reason(b[4]),
		flags: uint32(b[5]), source: message.Source(le.Uint64(b[6:])),
	}
	if s.flags&isPacked != 0 {
		packed := table.bytes(16)
		if packed == nil || le.Uint32(packed[8:]) > maxPackedBytes/16 {
			return newShape
		}
		s.head, s.levels, s.tail = le.Uint64(packed), le.Uint32(packed[8:]), le.Uint32(packed[12:])
	}
	d.shapes[b[0]] = s
	return b[0]
}

func needsTopic(kind message.Kind) bool { return kind.HasData() || kind == message.StatusChange }
