package market

import (
	"fmt"
	"slices"
)

// Folder folds deltas into an image without building a book: it sorts the
// changes, and copies the runs of levels between them as bytes. It stops
// allocating once it has seen its largest input. The zero Folder is ready.
type Folder struct {
	ladder  ladder
	changes [2]changeList
	// For changes that the image's layout cannot hold.
	widened []byte
	book    Book
}

// Fold appends to dst the image that results from applying deltas, in order,
// to image. The room in dst must not overlap them. On an error it returns dst
// as it was.
func (f *Folder) Fold(dst, image []byte, deltas [][]byte) ([]byte, error) {
	if out, ok := f.ladder.fold(dst, image, deltas); ok {
		return out, nil
	}
	base, err := decode(image, inImage)
	if err != nil {
		return dst, fmt.Errorf("image: %w", err)
	}
	phase := base.Phase()
	for _, s := range bothSides {
		f.changes[s].entries = f.changes[s].entries[:0]
	}
	for i, delta := range deltas {
		if s, e, ok := soleLevel(delta); ok {
			f.changes[s].add(e)
			continue
		}
		v, err := decode(delta, inDelta)
		if err != nil {
			return dst, fmt.Errorf("delta %d of %d: %w", i+1, len(deltas), err)
		}
		if v.Phase() != NoPhase {
			phase = v.Phase()
		}
		l := v.layout()
		for _, s := range bothSides {
			for rest := v.side(s); len(rest) > 0; rest = rest[l.levelSize():] {
				f.changes[s].add(l.read(rest))
			}
		}
	}
	for _, s := range bothSides {
		f.changes[s].settle(s)
	}
	if out, ok := f.merge(dst, base, phase); ok {
		return out, nil
	}
	// Merge in the wide form, which holds anything, and choose the layout anew.
	f.book.load(base)
	f.widened, _ = f.book.appendAs(f.widened[:0], wide)
	start := len(f.widened)
	f.widened, _ = f.merge(f.widened, View{f.widened}, phase)
	f.book.load(View{f.widened[start:]})
	return f.book.AppendImage(dst), nil
}

// merge appends base with the changes made, in base's layout. It reports false
// if that layout cannot hold one of them.
func (f *Folder) merge(dst []byte, base View, phase Phase) (out []byte, ok bool) {
	l := base.layout()
	size := l.levelSize()
	out = l.appendHeader(dst, phase, 0, 0)
	for _, s := range bothSides {
		old := base.side(s)
		for _, e := range f.changes[s].entries {
			run := 0
			for run < len(old) && s.better(l.read(old[run:]), e) {
				run += size
			}
			out, old = append(out, old[:run]...), old[run:]
			if len(old) > 0 && !s.better(e, l.read(old)) {
				old = old[size:]
			}
			if e.size == 0 {
				continue
			}
			if out, ok = l.appendEntry(out, e); !ok {
				return dst, false
			}
		}
		out = append(out, old...)
		if s == bidSide {
			le.PutUint32(out[len(dst)+4:], uint32((len(out)-len(dst)-headerSize)/size))
		}
	}
	return out, true
}

// changeList gathers the changes on one side. Ticks touch the same few prices
// again and again, so a small cache drops most repeats before the sort.
type changeList struct {
	entries []entry
	// latest holds, by a hash of the price, the index of the last entry added.
	// It is only a hint: what it points to is checked.
	latest [256]uint32
	// mixed means that the exponents differ, so equal prices may hash apart.
	mixed bool
}

func (c *changeList) add(e entry) {
	c.mixed = len(c.entries) > 0 && (c.mixed || c.entries[0].priceExp() != e.priceExp())
	latest := &c.latest[uint64(e.price)*0x9e3779b97f4a7c15>>56]
	if i := int(*latest); i < len(c.entries) && c.entries[i].price == e.price && !c.mixed {
		c.entries[i] = e
		return
	}
	*latest = uint32(len(c.entries))
	c.entries = append(c.entries, e)
}

// settle leaves the entries best first and distinct.
func (c *changeList) settle(s bookSide) {
	const few = 64
	if c.mixed || len(c.entries) > few {
		c.entries = keepLast(s, c.entries)
		return
	}
	// An insertion sort on bare coefficients.
	flip, sorted := s.flip(), c.entries[:0]
	for _, e := range c.entries {
		i := len(sorted)
		for i > 0 && sorted[i-1].price^flip > e.price^flip {
			i--
		}
		if i > 0 && sorted[i-1].price == e.price {
			sorted[i-1] = e
			continue
		}
		sorted = sorted[:len(sorted)+1]
		copy(sorted[i+1:], sorted[i:])
		sorted[i] = e
	}
	c.entries = sorted
}

// keepLast sorts entries best first, and keeps the last one given at each price.
func keepLast(s bookSide, entries []entry) []entry {
	slices.SortStableFunc(entries, s.compare)
	kept := entries[:0]
	for i, e := range entries {
		if i+1 == len(entries) || s.better(e, entries[i+1]) {
			kept = append(kept, e)
		}
	}
	return kept
}

func (s bookSide) compare(a, b entry) int {
	switch {
	case s.better(a, b):
		return -1
	case s.better(b, a):
		return 1
	}
	return 0
}
