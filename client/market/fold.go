package market

import (
	"fmt"
	"slices"
)

// Folder folds deltas into an image without building a book: it sorts the
// changes, and copies the runs of levels between them as bytes. It stops
// allocating once it has seen its largest input. The zero Folder is ready.
type Folder struct {
	changes [2]changeList
	// For changes that the image's layout cannot hold.
	widened []byte
	book    Book
}

// Fold appends to dst the image that results from applying deltas, in order,
// to image. The room in dst must not overlap them. On an error it returns dst
// as it was.
func (f *Folder) Fold(dst, image []byte, deltas [][]byte) ([]byte, error) {
	base, err := decode(image, inImage)
	if err != nil {
		return dst, fmt.Errorf("image: %w", err)
	}
	phase := base.Phase()
	for _, s := range bothSides {
		f.changes[s] = f.changes[s][:0]
	}
	for i, delta := range deltas {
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
				f.changes[s].add(s, l.read(rest))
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
		for _, e := range f.changes[s] {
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

// changeList gathers the last change at each price on one side. Its first
// keptSorted entries are always best first and distinct, which covers the few
// prices that ticks usually touch. The rest wait for settle, so that scattered
// changes to a deep book do not take quadratic time.
type changeList []entry

const keptSorted = 256

func (c *changeList) add(s bookSide, e entry) {
	list := *c
	sorted := min(len(list), keptSorted)
	low, high := 0, sorted
	for low < high {
		if middle := int(uint(low+high) / 2); s.better(list[middle], e) {
			low = middle + 1
		} else {
			high = middle
		}
	}
	if low < sorted && !s.better(e, list[low]) {
		list[low] = e
		return
	}
	list = append(list, e)
	if sorted < keptSorted {
		copy(list[low+1:], list[low:])
		list[low] = e
	}
	*c = list
}

// settle leaves the whole list best first and distinct.
func (c *changeList) settle(s bookSide) {
	if len(*c) > keptSorted {
		*c = keepLast(s, *c)
	}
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
