package tape

import (
	"github.com/tickbus/tickbus/internal/message"
)

// encoder gathers the messages of one block.
type encoder struct {
	columns [columns][]byte
	count   uint32
	// number counts blocks from 1. A topic's mark is this and its index in trends,
	// so that no mark has to be cleared.
	number uint64
	trends []trend
	shapes [newShape]shape // a cache, by a hash
	seqs   seqs

	time, timeUnit   int64
	clock, clockUnit int64
	start            int64 // the clock for the block's header
}

const markShift = 24 // a block is closed long before it has this many bits of topics

func (e *encoder) reset(feed string) {
	for i := range e.columns {
		if e.columns[i] = e.columns[i][:0]; cap(e.columns[i]) > 4*blockBytes {
			e.columns[i] = nil
		}
	}
	e.columns[tableColumn] = appendText(e.columns[tableColumn], feed)
	clear(e.shapes[:])
	e.seqs, e.trends = seqs{}, append(e.trends[:0], trend{})
	e.number, e.count = e.number+1, 0
	e.time, e.timeUnit, e.clockUnit, e.start = 0, 0, 0, e.clock
}

func (e *encoder) size() (size int) {
	for i := range e.columns {
		size += len(e.columns[i])
	}
	return size
}

// add encodes a message. Its topic's mark is nil if it has none. The clock must not go back.
func (e *encoder) add(m *message.Message, mark *uint64, clock int64) {
	var s shape // a literal would be copied in wide loads, which wait for its narrow stores
	s.kind, s.codec, s.status, s.reason, s.source = m.Kind, m.Codec, m.Status, m.Reason, m.Source
	s.flags = flag(m.Snapshot, isSnapshot) | flag(m.Sent, isSent) | flag(m.Time != 0, hasTime) | flag(m.Lost != 0, hasLost)
	if m.Codec == message.Market && m.Kind.HasData() {
		s.outline(m.Data)
	}
	if e.clock == NoClock {
		e.clock, e.start = clock, clock
	}
	implied := e.clock
	if s.ticks() {
		implied = max(implied, m.Time)
	}
	s.flags |= flag(clock != implied, hasClock)
	seq := e.seqs.of(m.Source)
	if m.Seq != 0 {
		s.flags |= flag(m.Seq == *seq+1, nextSeq) | flag(m.Seq != *seq+1, hasSeq)
	}

	e.addShape(&s)
	t := e.addTopic(m.Topic, mark)
	c := &e.columns
	if s.flags&hasSeq != 0 {
		c[seqColumn] = appendUvarint(c[seqColumn], zigzag(int64(m.Seq-*seq)))
	}
	if m.Seq != 0 {
		*seq = m.Seq
	}
	if m.Time != 0 {
		putScaled(&c[timeColumn], &e.timeUnit, m.Time-e.time)
		e.time = m.Time
	}
	if s.flags&hasClock != 0 {
		putScaled(&c[clockColumn], &e.clockUnit, clock-e.clock)
	}
	if m.Lost != 0 {
		c[countColumn] = appendUvarint(c[countColumn], m.Lost)
	}
	if s.flags&isPacked != 0 {
		e.pack(&s, t, m.Data)
	} else if m.Kind.HasData() {
		c[countColumn], c[dataColumn] = appendUvarint(c[countColumn], uint64(len(m.Data))), append(c[dataColumn], m.Data...)
	}
	e.clock = clock
	e.count++
}

func flag(set bool, bit uint32) uint32 {
	if set {
		return bit
	}
	return 0
}

func (e *encoder) addShape(s *shape) {
	small := uint64(s.kind) | uint64(s.status)<<8 | uint64(s.flags)<<16 | uint64(s.levels)<<24 | uint64(s.tail)<<40
	slot := byte((((s.head+uint64(s.source))*0x9e3779b97f4a7c15 + small) * 0xbf58476d1ce4e5b9 >> 32) * newShape >> 32)
	if e.shapes[slot] == *s {
		e.columns[slotColumn] = append(e.columns[slotColumn], slot)
		return
	}
	e.shapes[slot] = *s
	e.columns[slotColumn] = append(e.columns[slotColumn], newShape)
	table := append(e.columns[tableColumn], slot, byte(s.kind), byte(s.codec), byte(s.status), byte(s.reason), byte(s.flags))
	if table = le.AppendUint64(table, uint64(s.source)); s.flags&isPacked != 0 {
		table = le.AppendUint32(le.AppendUint32(le.AppendUint64(table, s.head), s.levels), s.tail)
	}
	e.columns[tableColumn] = table
}

func (e *encoder) addTopic(name string, mark *uint64) *trend {
	var index uint64
	if mark != nil {
		if *mark>>markShift != e.number {
			*mark = e.number<<markShift | uint64(len(e.trends))
			e.trends = append(e.trends, trend{})
			e.columns[tableColumn] = appendText(e.columns[tableColumn], name)
		}
		index = *mark & (1<<markShift - 1)
	}
	e.columns[topicColumn] = appendSmall(e.columns[topicColumn], index)
	return &e.trends[index]
}

// seqs is the last seq of each of a block's sources.
type seqs struct {
	all    map[message.Source]*uint64
	source message.Source // the latest to be asked for
	latest *uint64
}

func (s *seqs) of(source message.Source) *uint64 {
	if s.latest == nil || s.source != source {
		s.find(source)
	}
	return s.latest
}

func (s *seqs) find(source message.Source) {
	if s.all == nil {
		s.all = map[message.Source]*uint64{}
	}
	if s.source, s.latest = source, s.all[source]; s.latest == nil {
		s.latest = new(uint64)
		s.all[source] = s.latest
	}
}
