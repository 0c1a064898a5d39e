package market

import (
	"cmp"
	"math/bits"
)

// ladder folds a shallow book whose prices have one exponent. Each level is stored
// by a hash of its price, over any before it, and those left at the end are sorted.
// That has almost no branch which depends on the data.
type ladder struct {
	// rungs has the bids and then the asks. Only those marked in used mean anything.
	rungs [2 * sideRungs]entry
	used  [2 * sideRungs / 64]uint64
	// By side, the levels that are left: prices that rise from the best, and their rungs.
	keys   [2][sideRungs]int64
	places [2][sideRungs]uint8
}

const (
	rungBits  = 7
	sideRungs = 1 << rungBits
	// maxRanked is the most levels on a side, since ranking them takes their square.
	maxRanked = 32
	// maxProbes is how far from its hash a price may lie.
	maxProbes = 8
)

// fold is Folder.Fold, or reports false if the bodies are anything else, or unsound.
func (d *ladder) fold(dst, image []byte, deltas [][]byte) ([]byte, bool) {
	if len(image) < headerSize {
		return nil, false
	}
	l := View{image}.layout()
	if len(image) > headerSize+2*maxRanked*l.levelSize() {
		return nil, false
	}
	// Every level must have the exponents of this, in the bits of the mask.
	like, mask := packExponents(l.priceExp, l.sizeExp), ^uint64(0)
	if l.form == formWide {
		if len(image) < headerSize+wideSize {
			return nil, false
		}
		like, mask = l.read(image[headerSize:]).rest, packExponents(-1, 0)
	}
	d.used = [len(d.used)]uint64{}
	phase, ok := d.put(image, inImage, like, mask)
	if !ok {
		return nil, false
	}
	// These are of a delta of one ask, in the image's layout.
	soleHeader, soleSize := le.Uint64(image)&0xffff0fff, headerSize+l.levelSize()
	for _, delta := range deltas {
		// The commonest delta, written out: one level, with no phase.
		if len(delta) == soleSize && len(delta) >= headerSize+narrowSize && le.Uint64(delta)&^(1<<32) == soleHeader {
			e := entry{int64(le.Uint64(delta[8:])), int64(le.Uint64(delta[16:])), like}
			if len(delta) >= headerSize+wideSize {
				e.rest = le.Uint64(delta[24:]) << 16 >> 16
			}
			if i := rung(askSide-bookSide(delta[4]), e.price); e.sound(inDelta) && (e.rest^like)&mask == 0 && !d.other(i, e.price) {
				d.set(i, e)
				continue
			}
		}
		next, ok := d.put(delta, inDelta, like, mask)
		if !ok {
			return nil, false
		}
		phase = cmp.Or(next, phase)
	}
	return d.appendImage(dst, l, phase)
}

// put stores a body's levels, if it passes all of decode's checks.
func (d *ladder) put(body []byte, least int64, like, mask uint64) (Phase, bool) {
	if len(body) < headerSize {
		return 0, false
	}
	head := le.Uint64(body)
	form, phase, bids, rest := head&0xfff, Phase(head>>12&0xf), int64(head>>32), head>>16&0xffff<<32
	size := narrowSize
	if form == version|formWide<<8 {
		size = wideSize
	} else if form != version|formNarrow<<8 {
		return 0, false
	}
	// Bids counts down, so it is 0 at the first ask and negative after it.
	at, previous := headerSize, int64(0)
	for ; at+size <= len(body); at, bids = at+size, bids-1 {
		level := (*[narrowSize]byte)(body[at:])
		e := entry{int64(le.Uint64(level[:])), int64(le.Uint64(level[8:])), rest}
		if size == wideSize {
			e.rest = le.Uint64(body[at+narrowSize:]) << 16 >> 16
		}
		side := bookSide(uint64(bids-1) >> 63)
		key := e.price ^ side.flip()
		if !e.sound(least) || at > headerSize && bids != 0 && key <= previous {
			return 0, false
		}
		if unlike := (e.rest ^ like) & mask; unlike != 0 && (e.size != 0 || unlike&packExponents(-1, 0) != 0) {
			return 0, false // though any size of 0 is like another
		}
		i := rung(side, e.price)
		for probes := 0; d.other(i, e.price); probes++ {
			if probes == maxProbes {
				return 0, false
			}
			i = i&sideRungs | (i+1)%sideRungs
		}
		d.set(i, e)
		previous = key
	}
	return phase, at == len(body) && bids <= 0 && phase <= Closed
}

// rung returns the first place to try for a price.
func rung(s bookSide, price int64) uint8 {
	return uint8(s)<<rungBits | uint8(uint64(price)*0x9e3779b97f4a7c15>>(64-rungBits))
}

// other reports whether a rung has another price.
func (d *ladder) other(i uint8, price int64) bool {
	return uint64(d.rungs[i].price^price)&-(d.used[i/64]>>(i%64)&1) != 0
}

func (d *ladder) set(i uint8, e entry) {
	d.rungs[i] = e
	d.used[i/64] |= 1 << (i % 64)
}

func (d *ladder) appendImage(dst []byte, l layout, phase Phase) ([]byte, bool) {
	var counts [2]int
	keys, places := &d.keys, &d.places
	for w, word := range d.used {
		s := bookSide(w * 64 / sideRungs)
		n := counts[s]
		for ; word != 0; word &= word - 1 {
			i := uint8(w*64 + bits.TrailingZeros64(word))
			keys[s][n], places[s][n] = d.rungs[i].price^s.flip(), i
			n += count(d.rungs[i].size != 0)
		}
		if counts[s] = n; n > maxRanked {
			return nil, false
		}
	}
	size := l.levelSize()
	dst = l.appendHeader(dst, phase, counts[bidSide], counts[askSide])
	for s, n := range counts {
		start := len(dst)
		dst = dst[:start+n*size]
		for i, key := range keys[s][:n] {
			rank := 0
			for _, other := range keys[s][:n] {
				rank += count(other < key)
			}
			e, level := &d.rungs[places[s][i]], dst[start+rank*size:]
			le.PutUint64(level[8:], uint64(e.size))
			le.PutUint64(level, uint64(e.price))
			if size == wideSize {
				le.PutUint64(level[narrowSize:], e.rest)
			}
		}
	}
	return dst, true
}

// count compiles to no branch.
func count(yes bool) int {
	if yes {
		return 1
	}
	return 0
}
