package tape

import (
	"encoding/binary"
	"math"
	"math/bits"

	"github.com/tickbus/tickbus/internal/message"
)

// A block's messages are taken apart into columns of like values, which compress
// to a fraction of what rows do.
const (
	slotColumn  = iota // a byte a message: its shape
	tableColumn        // shapes, sources and names, each where it is first used
	topicColumn
	seqColumn
	timeColumn
	clockColumn
	priceColumn
	sizeColumn
	countColumn // orders, trade ids, lengths and lost messages
	dataColumn
	columns
)

// shape is what many messages have in common. A block has a table of them.
type shape struct {
	kind   message.Kind
	codec  message.Codec
	status message.Status
	reason message.Reason
	flags  uint32
	source message.Source
	// These are of a packed body.
	head   uint64 // its first eight bytes
	levels uint32
	tail   uint32 // the last four bytes of its first wide level
}

// A shape's flags.
const (
	isSnapshot = 1 << iota
	isSent
	nextSeq // the seq is one more than the source's last
	hasSeq
	hasTime
	hasClock
	hasLost
	isPacked
)

// newShape, in the slot column, says that the table column has a slot and a shape for it.
const newShape = 255

// ticks reports whether such a message's time moves the clock.
func (s *shape) ticks() bool { return s.kind.HasData() && s.flags&(isSnapshot|isSent) == 0 }

// continues has the bit of each byte that says that a varint goes on.
const continues = 0x8080808080808080

// appendUvarint gives what binary.AppendUvarint does. Lengths are as good as
// random, so it is much quicker for not branching on them.
func appendUvarint(dst []byte, n uint64) []byte {
	if n >= 1<<56 {
		return binary.AppendUvarint(dst, n)
	}
	more := uint(bits.Len64(n|1)-1) * 37 >> 8 // a seventh
	n = n&0x000000000fffffff | n&0x00fffffff0000000<<4
	n = n&0x00003fff00003fff | n&0x0fffc0000fffc000<<2
	n = n&0x007f007f007f007f | n&0x3f803f803f803f80<<1
	return le.AppendUint64(dst, n|continues&(1<<(8*more&63)-1))[:len(dst)+int(more)+1]
}

// appendSmall is appendUvarint for a column that is nearly all single bytes.
func appendSmall(dst []byte, n uint64) []byte {
	if n < 0x80 {
		return append(dst, byte(n))
	}
	return appendUvarint(dst, n)
}

func zigzag(n int64) uint64   { return uint64(n<<1) ^ uint64(n>>63) }
func unzigzag(n uint64) int64 { return int64(n>>1) ^ -int64(n&1) }

// appendScaled writes n as a multiple of a unit, which shrinks to the greatest
// common divisor of all that it has measured. So it finds a price's tick, a
// size's lot and a clock's resolution.
func appendScaled(dst []byte, unit *int64, n int64) []byte {
	switch u := *unit; {
	case n == math.MinInt64:
		*unit = 1
	case u == 1 || u == 0 && n == 0:
		return appendUvarint(dst, zigzag(n)+1)
	case u != 0 && n%u == 0:
		return appendUvarint(dst, zigzag(n/u)+1)
	default:
		for rest := max(n, -n); rest != 0; {
			u, rest = rest, u%rest
		}
		*unit = u
	}
	return appendUvarint(appendUvarint(append(dst, 0), uint64(*unit)), zigzag(n / *unit))
}

// cursor reads a column. Past the end it gives zeros.
type cursor struct {
	data    []byte
	at      int
	overrun *bool // a block's columns share one
}

func (c *cursor) uvarint() uint64 {
	rest := c.data[c.at:]
	if len(rest) < 8 {
		return c.longUvarint()
	}
	word := le.Uint64(rest)
	if ^word&continues == 0 {
		return c.longUvarint()
	}
	n, size := gather(word)
	c.at += size
	return n
}

// gather returns the varint that a word starts with, and which ends in it.
func gather(n uint64) (value uint64, size int) {
	ends := ^n & continues
	n &= ends ^ (ends - 1)
	n = n&0x007f007f007f007f | n&0x7f007f007f007f00>>1
	n = n&0x00003fff00003fff | n&0x3fff00003fff0000>>2
	return n&0x000000000fffffff | n&0x0fffffff00000000>>4, (bits.TrailingZeros64(ends) + 1) >> 3
}

// small reads what appendSmall wrote.
func (c *cursor) small() uint64 {
	if rest := c.data[c.at:]; len(rest) > 0 && rest[0] < 0x80 {
		c.at++
		return uint64(rest[0])
	}
	return c.uvarint()
}

func (c *cursor) longUvarint() uint64 {
	n, size := binary.Uvarint(c.data[c.at:])
	if size <= 0 {
		size, *c.overrun = len(c.data)-c.at, true
	}
	c.at += size
	return n
}

// scaled has uvarint's usual case written out, since a call costs as much again.
func (c *cursor) scaled(unit *int64) int64 {
	if rest := c.data[c.at:]; len(rest) >= 8 {
		if word := le.Uint64(rest); ^word&continues != 0 {
			if n, size := gather(word); n != 0 {
				c.at += size
				return unzigzag(n-1) * *unit
			}
		}
	}
	n := c.uvarint() - 1
	if n == math.MaxUint64 {
		*unit = int64(c.uvarint())
		n = c.uvarint()
	}
	return unzigzag(n) * *unit
}

func (c *cursor) bytes(size uint64) []byte {
	if size > uint64(len(c.data)-c.at) {
		c.at, *c.overrun = len(c.data), true
		return nil
	}
	start := c.at
	c.at += int(size)
	return c.data[start:c.at:c.at]
}

// text reads a length and that many bytes.
func (c *cursor) text() []byte { return c.bytes(c.uvarint()) }

func appendText(dst []byte, text string) []byte {
	return append(appendUvarint(dst, uint64(len(text))), text...)
}
