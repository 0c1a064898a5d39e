package market

import (
	"iter"
	"slices"
)

// Book is the state of one symbol, kept current by applying its images and
// deltas. It copies what it keeps, and stops allocating once it has been as
// deep as it gets. It may be crossed. The zero Book is empty.
type Book struct {
	// sides hold their levels worst first. Most changes are near the best
	// price, and there they move few levels however deep the book is.
	sides [2][]entry
	spare []entry // where a large delta is merged
	phase Phase
}

// mergeAbove is the size of one side of a delta, in bytes, past which one pass
// over the book beats a search and a move for each level.
const mergeAbove = 64 * narrowSize

// ApplyImage replaces the book with an image. On an error the book is unchanged.
func (b *Book) ApplyImage(data []byte) error {
	v, err := decode(data, inImage)
	if err != nil {
		return err
	}
	b.load(v)
	return nil
}

func (b *Book) load(v View) {
	l := v.layout()
	for _, s := range bothSides {
		encoded := v.side(s)
		levels := slices.Grow(b.sides[s][:0], len(encoded)/l.levelSize())
		for at := len(encoded) - l.levelSize(); at >= 0; at -= l.levelSize() {
			levels = append(levels, l.read(encoded[at:]))
		}
		b.sides[s] = levels
	}
	b.phase = v.Phase()
}

// ApplyDelta changes the book by a delta. Removing a level that is not there
// does nothing. On an error the book is unchanged.
func (b *Book) ApplyDelta(data []byte) error {
	if s, e, ok := soleLevel(data); ok {
		b.set(s, e)
		return nil
	}
	v, err := decode(data, inDelta)
	if err != nil {
		return err
	}
	l := v.layout()
	for _, s := range bothSides {
		changes := v.side(s)
		if len(changes) > mergeAbove {
			b.merge(s, l, changes)
			continue
		}
		for ; len(changes) > 0; changes = changes[l.levelSize():] {
			b.set(s, l.read(changes))
		}
	}
	if phase := v.Phase(); phase != NoPhase {
		b.phase = phase
	}
	return nil
}

func (b *Book) set(s bookSide, e entry) {
	levels := b.sides[s]
	// Most ticks are near the best price, where a walk on bare coefficients is quickest.
	// Past that, gallop down and then bisect. All from high on are better than e.
	const walked = 24
	low, high, flip := 0, len(levels), s.flip()
	for stop := max(high-walked, 0); high > stop && levels[high-1].priceExp() == e.priceExp(); high-- {
		if levels[high-1].price^flip >= e.price^flip {
			low = high
			break
		}
	}
	for step := 1; high-step >= low; step *= 2 {
		if !s.better(levels[high-step], e) {
			low = high - step + 1
			break
		}
		high -= step
	}
	for low < high {
		if middle := int(uint(low+high) / 2); s.better(levels[middle], e) {
			high = middle
		} else {
			low = middle + 1
		}
	}
	found := high > 0 && !s.better(e, levels[high-1])
	switch {
	case found && e.size != 0:
		levels[high-1] = e
	case found:
		b.sides[s] = append(levels[:high-1], levels[high:]...)
	case e.size != 0:
		levels = append(levels, e)
		copy(levels[high+1:], levels[high:])
		levels[high] = e
		b.sides[s] = levels
	}
}

func (b *Book) merge(s bookSide, l layout, changes []byte) {
	old, merged := b.sides[s], b.spare[:0]
	for at := len(changes) - l.levelSize(); at >= 0; at -= l.levelSize() {
		e := l.read(changes[at:])
		for len(old) > 0 && !s.better(old[0], e) {
			if s.better(e, old[0]) {
				merged = append(merged, old[0])
			}
			old = old[1:]
		}
		if e.size != 0 {
			merged = append(merged, e)
		}
	}
	b.sides[s], b.spare = append(merged, old...), b.sides[s]
}

// Reset empties the book and keeps its memory.
func (b *Book) Reset() {
	b.sides = [2][]entry{b.sides[bidSide][:0], b.sides[askSide][:0]}
	b.phase = NoPhase
}

// AppendImage appends the book to dst as an image. It does not allocate if dst has room.
func (b *Book) AppendImage(dst []byte) []byte {
	plan := newPlan()
	for _, levels := range b.sides {
		for _, e := range levels {
			plan.admit(e)
		}
	}
	out, ok := b.appendAs(dst, plan.layout())
	if !ok {
		out, _ = b.appendAs(dst, wide)
	}
	return out
}

func (b *Book) appendAs(dst []byte, l layout) (out []byte, ok bool) {
	out = l.appendHeader(dst, b.phase, len(b.sides[bidSide]), len(b.sides[askSide]))
	for _, levels := range b.sides {
		for _, e := range slices.Backward(levels) {
			if out, ok = l.appendEntry(out, e); !ok {
				return dst, false
			}
		}
	}
	return out, true
}

// Phase returns the last phase applied, or NoPhase.
func (b *Book) Phase() Phase { return b.phase }

// Depth returns the number of levels on each side.
func (b *Book) Depth() (bids, asks int) { return len(b.sides[bidSide]), len(b.sides[askSide]) }

// BestBid returns the highest bid, if there is one.
func (b *Book) BestBid() (Level, bool) { return b.at(bidSide, 0) }

// BestAsk returns the lowest ask, if there is one.
func (b *Book) BestAsk() (Level, bool) { return b.at(askSide, 0) }

// Bid returns the bid at index i, where 0 is the highest, if there is one.
func (b *Book) Bid(i int) (Level, bool) { return b.at(bidSide, i) }

// Ask returns the ask at index i, where 0 is the lowest, if there is one.
func (b *Book) Ask(i int) (Level, bool) { return b.at(askSide, i) }

func (b *Book) at(s bookSide, i int) (Level, bool) {
	levels := b.sides[s]
	if uint(i) >= uint(len(levels)) {
		return Level{}, false
	}
	return levels[len(levels)-1-i].level(), true
}

// Bids yields the bids, highest first. The book must not change meanwhile.
func (b *Book) Bids() iter.Seq[Level] { return b.all(bidSide) }

// Asks yields the asks, lowest first. The book must not change meanwhile.
func (b *Book) Asks() iter.Seq[Level] { return b.all(askSide) }

func (b *Book) all(s bookSide) iter.Seq[Level] {
	return func(yield func(Level) bool) {
		for i := len(b.sides[s]) - 1; i >= 0; i-- {
			if !yield(b.sides[s][i].level()) {
				return
			}
		}
	}
}
