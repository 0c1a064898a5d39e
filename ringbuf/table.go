package ringbuf

import "errors"

// table is the writer's side of the image table. Records are applied a few
// messages after their commit, by when their blocks have been prefetched.
type table struct {
	first, end uint32 // of the queue; they wrap
	header     memory
	blocks     memory
	entries    memory
	queue      [tableQueue]update

	dictionary backing
	topics     int
	layout     Layout
	heap       heap
	folder     Folder
	folded     []byte   // scratch
	deltas     [][]byte // scratch
	requests   []ImageRequest
}

// Topic is the writer's private state for one topic. It must not be copied
// once AddTopic has filled it in.
type Topic struct {
	id        uint32
	block     uint32
	capacity  uint32 // of the block, in bytes; 0 without one
	imageSize uint32
	logSize   uint32 // bytes of deltas after the image, with their headers
	condition condition
	born      bool // it has had a record
	asked     bool // an ImageRequest is outstanding
}

// ID returns the topic's index in the dictionary.
func (t *Topic) ID() uint32 { return t.id }

type update struct {
	topic    *Topic
	record   memory
	pos, seq uint64
}

const (
	tableLag   = 8
	tableQueue = 256

	entrySize = 32
	entryRef  = 0  // changes<<32 | block
	entryMark = 8  // position | condition, of the last change that is in no block
	entryBorn = 16 // position of the topic's first record
	entryName = 24 // block that holds a length byte and the name

	// busyBlock in a ref says that an image is replacing the whole entry.
	busyBlock = 1<<32 - 1

	// A block is an image and then a log of deltas, each with this header and
	// padded to 8 bytes.
	blockHeader = 32
	blockPos    = 0 // 0 while the image is being overwritten
	blockSeq    = 8
	blockTime   = 16
	blockSizes  = 24 // log size<<32 | body size; the first is 0 in a delta
)

func (tb *table) init(l *Lane, host Host, folder Folder) {
	tb.layout, tb.folder = l.layout, folder
	tb.header, tb.entries, tb.blocks = l.m, l.m.at(l.layout.entries()), l.m.at(l.layout.heap())
	tb.dictionary = backing{host: host, offset: l.layout.entries(), size: l.layout.heap() - l.layout.entries()}
	tb.heap = heap{backing: backing{host: host, offset: l.layout.heap(), size: l.layout.TableSize}, header: l.m, used: unit}
}

func (tb *table) entry(t *Topic) memory     { return tb.entries.at(int(t.id) * entrySize) }
func (tb *table) block(block uint32) memory { return tb.blocks.at(int(block) * unit) }

// AddTopic enters a name of 1 to 255 bytes in the dictionary, and fills in t.
// The caller keeps names unique.
func (w *Writer) AddTopic(t *Topic, name string) error {
	tb := &w.table
	if name == "" || len(name) > 255 {
		return errors.New("a topic's name must have 1 to 255 bytes")
	}
	if tb.topics == tb.layout.MaxTopics {
		return ErrTooManyTopics
	}
	if err := tb.dictionary.extend((tb.topics + 1) * entrySize); err != nil {
		return err
	}
	block, _, err := tb.heap.take(1 + len(name))
	if err != nil {
		return err
	}
	b := tb.block(block).bytes(0, 1+len(name))
	b[0] = byte(len(name))
	copy(b[1:], name)
	*t = Topic{id: uint32(tb.topics)}
	*tb.entry(t).u64(entryName) = uint64(block)
	tb.topics++
	tb.header.store32(offTopics, uint32(tb.topics))
	return nil
}

// enqueue notes a record for later, and returns how many are waiting.
func (tb *table) enqueue(t *Topic, record memory, pos, seq uint64) uint32 {
	u := &tb.queue[tb.end%tableQueue]
	u.topic, u.record, u.pos, u.seq = t, record, pos, seq
	tb.end++
	prefetchWrite(tb.block(t.block).base)
	return tb.end - tb.first
}

func (tb *table) applyAllBut(keep uint32) {
	for tb.end-tb.first > keep {
		tb.applyNext()
	}
}

func (tb *table) applyNext() {
	u := &tb.queue[tb.first%tableQueue]
	tb.first++
	t, word := u.topic, *u.record.u64(0)
	body := u.record.bytes(recordHeader, int(uint32(word)>>4))
	switch Kind(word & 15) {
	case Image:
		if blockHeader+len(body) > int(t.capacity) || t.condition != 0 {
			tb.replace(u, body)
			break
		}
		// Overwriting in place is safe because the image is also in the ring:
		// a reader that finds position 0 takes it from there.
		b := tb.block(t.block)
		b.release(blockPos, 0)
		storeFence()
		writeBlock(b, u, body)
		t.imageSize, t.logSize, t.asked = uint32(len(body)), 0, false
	case Delta:
		tb.appendDelta(u, body)
	case StatusChange:
		tb.mark(u, t.condition.withStatus(Status(body[0])))
	case SentState:
		if t.block == 0 {
			t.condition = t.condition.withOrphan()
		}
		tb.mark(u, t.condition)
	}
	tb.header.release(offApplied, u.pos)
}

func writeBlock(b memory, u *update, body []byte) {
	*b.u64(blockSeq) = u.seq
	*b.u64(blockTime) = *u.record.u64(8)
	*b.u64(blockSizes) = uint64(len(body))
	copy(b.bytes(blockHeader, len(body)), body)
	b.release(blockPos, u.pos)
}

// setAside makes sure that the next request for size bytes succeeds.
func (tb *table) setAside(size int) error {
	block, capacity, err := tb.heap.take(size)
	if err == nil {
		tb.heap.give(block, capacity)
	}
	return err
}

// replace applies an image that needs another block or resets the status.
func (tb *table) replace(u *update, image []byte) {
	t := u.topic
	block, capacity := t.block, int(t.capacity)
	if blockHeader+len(image) > capacity {
		var err error
		if block, capacity, err = tb.heap.take(blockHeader + len(image)); err != nil {
			t.condition = 0
			tb.drop(u, err)
			return
		}
	}
	tb.setRef(t, busyBlock)
	writeBlock(tb.block(block), u, image)
	tb.entry(t).release(entryMark, 0)
	t.condition, t.asked = 0, false
	t.imageSize, t.logSize = uint32(len(image)), 0
	tb.flip(t, block, capacity)
}

// flip points the entry at a finished block, or at none, and frees the old one.
func (tb *table) flip(t *Topic, block uint32, capacity int) {
	tb.setRef(t, block)
	if t.block != 0 && t.block != block {
		tb.heap.give(t.block, int(t.capacity))
	}
	t.block, t.capacity = block, uint32(capacity)
}

// setRef spoils every copy in progress. The fence keeps later writes to the
// old block from being seen first.
func (tb *table) setRef(t *Topic, block uint32) {
	e := tb.entry(t)
	e.release(entryRef, (*e.u64(entryRef)>>32+1)<<32|uint64(block))
	storeFence()
}

// mark records a change that goes in no block. The one store is the whole
// change: readers ignore a block that the condition voids.
func (tb *table) mark(u *update, c condition) {
	t := u.topic
	t.condition = c
	tb.entry(t).release(entryMark, u.pos|uint64(c))
	if c.voidsImage() && t.block != 0 {
		tb.flip(t, 0, 0)
	}
}
