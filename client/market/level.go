package market

import "encoding/binary"

// Level is all that rests at one price on one side of a book.
type Level struct {
	Price Decimal
	// Size is the level's total, and may be Unknown. In a delta, 0 removes the level.
	Size Decimal
	// Orders counts the level's orders. It is 0 where the source does not say.
	Orders uint32
}

// entry is a Level laid out as in the wide form. It is small enough for the
// compiler to keep in registers, which Level is not.
type entry struct {
	price, size int64
	rest        uint64 // orders, and the exponents above them
}

func packExponents(price, size int8) uint64 {
	return uint64(uint8(price))<<32 | uint64(uint8(size))<<40
}

func (l *Level) entry() entry {
	return entry{l.Price.coef, l.Size.coef, uint64(l.Orders) | packExponents(l.Price.exp, l.Size.exp)}
}

func (e entry) orders() uint32 { return uint32(e.rest) }
func (e entry) priceExp() int8 { return int8(e.rest >> 32) }
func (e entry) sizeExp() int8  { return int8(e.rest >> 40) }

func (e entry) level() Level {
	return Level{New(e.price, e.priceExp()), New(e.size, e.sizeExp()), e.orders()}
}

// bookSide indexes the halves of a book.
type bookSide int

const (
	bidSide bookSide = iota
	askSide
)

var bothSides = [...]bookSide{bidSide, askSide}

func (s bookSide) String() string { return [...]string{"bids", "asks"}[s] }

// flip, XORed with coefficients of one exponent, makes the better price the lower number.
func (s bookSide) flip() int64 { return int64(s) - int64(askSide) }

// better reports whether a's price comes strictly before b's on this side.
func (s bookSide) better(a, b entry) bool {
	if s == bidSide {
		a, b = b, a
	}
	if uint8((a.rest^b.rest)>>32) == 0 {
		return a.price < b.price
	}
	return cheaper(a, b)
}

// cheaper stays out of line so that the common case above is small.
//
//go:noinline
func cheaper(a, b entry) bool {
	return New(a.price, a.priceExp()).Compare(New(b.price, b.priceExp())) < 0
}

// sound reports whether e has a price, and a size of at least least or unknown.
func (e entry) sound(least int64) bool {
	return e.price != unknownCoef && (e.size >= least || e.size == unknownCoef)
}

// The least size that a level may have.
const (
	inDelta = 0
	inImage = 1
)

// refuse explains why e, at index i of side s, is unsound or out of order.
func (s bookSide) refuse(i int, e entry, least int64) error {
	l := e.level()
	switch {
	case l.Price.IsUnknown():
		return invalid("%s[%d] has no price", s, i)
	case e.sound(least):
		return invalid("%s[%d]: the price %s is repeated or out of order; levels go best first", s, i, l.Price)
	case l.Size.IsZero():
		return invalid("%s: the level at %s has size 0, which only a delta may have; leave it out of an image", s, l.Price)
	}
	return invalid("%s: the level at %s has the negative size %s", s, l.Price, l.Size)
}

// le is the byte order of the encoding.
var le = binary.LittleEndian
