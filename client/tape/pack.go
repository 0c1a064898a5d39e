package tape

import "math"

// A market body is packed: its numbers go to columns, prices as differences. This
// goes by the body's outline alone and gives back the same bytes, valid or not.

// The first two bytes of a market body, without the phase.
const (
	formMask   = 0x0fff
	narrowForm = 0x0101
	wideForm   = 0x0201
	tradeForm  = 0x0301

	maxPackedBytes = 1 << 20
)

// trend is what a block has seen of one topic's numbers.
type trend struct {
	prices    [3]int64 // the last first bid, first ask and trade
	id        uint64
	priceUnit int64
	tradeUnit int64
	sizeUnit  int64
}

// outline makes s the shape of a packed body, if the body can be packed.
func (s *shape) outline(body []byte) {
	if len(body) < 8 || len(body) > maxPackedBytes {
		return
	}
	switch head, rest := le.Uint64(body), uint32(len(body)-8); {
	case head&formMask == narrowForm && rest%16 == 0:
		s.levels = rest / 16
	case head&formMask == wideForm && rest%24 == 0:
		if s.levels = rest / 24; rest > 0 {
			s.tail = le.Uint32(body[28:])
		}
	case head&formMask != tradeForm || rest != 24+uint32(body[6]):
		return
	}
	s.head, s.flags = le.Uint64(body), s.flags|isPacked
}

// swapUnknown exchanges the unknown size, which is long to write, with -1.
func swapUnknown(size int64) int64 {
	if size == -1 || size == math.MinInt64 {
		return size ^ math.MaxInt64
	}
	return size
}

func (e *encoder) pack(s *shape, t *trend, body []byte) {
	prices, sizes, counts := e.columns[priceColumn], e.columns[sizeColumn], e.columns[countColumn]
	if body = body[8:]; s.head&formMask == tradeForm {
		price, id := int64(le.Uint64(body)), le.Uint64(body[16:])
		prices = appendScaled(prices, &t.tradeUnit, price-t.prices[2])
		sizes = appendScaled(sizes, &t.sizeUnit, swapUnknown(int64(le.Uint64(body[8:]))))
		counts = appendUvarint(counts, zigzag(int64(id-t.id)))
		e.columns[dataColumn] = append(e.columns[dataColumn], body[24:]...)
		t.prices[2], t.id = price, id
	}
	var previous int64
	for i, bids := uint32(0), uint32(s.head>>32); i < s.levels; i++ {
		price := int64(le.Uint64(body))
		if first := t.first(i, bids); first != nil {
			previous, *first = *first, price
		}
		prices, previous = appendScaled(prices, &t.priceUnit, price-previous), price
		sizes = appendScaled(sizes, &t.sizeUnit, swapUnknown(int64(le.Uint64(body[8:]))))
		if body = body[16:]; s.head&formMask == wideForm {
			counts, body = appendSmall(counts, le.Uint64(body)^uint64(s.tail)<<32), body[8:]
		}
	}
	e.columns[priceColumn], e.columns[sizeColumn], e.columns[countColumn] = prices, sizes, counts
}

// first returns where the price of level i is remembered, if it is its side's first.
func (t *trend) first(i, bids uint32) *int64 {
	if i != 0 && i != bids {
		return nil
	}
	return &t.prices[flag(i == bids, 1)&1]
}

func (d *decoder) unpack(s *shape, t *trend) []byte {
	prices, sizes, counts := &d.columns[priceColumn], &d.columns[sizeColumn], &d.columns[countColumn]
	body := le.AppendUint64(d.body[:0], s.head)
	if s.head&formMask == tradeForm {
		t.prices[2] += prices.scaled(&t.tradeUnit)
		t.id += uint64(unzigzag(counts.uvarint()))
		body = le.AppendUint64(le.AppendUint64(body, uint64(t.prices[2])), uint64(swapUnknown(sizes.scaled(&t.sizeUnit))))
		body = append(le.AppendUint64(body, t.id), d.columns[dataColumn].bytes(s.head>>48&0xff)...)
	}
	var price int64
	for i, bids := uint32(0), uint32(s.head>>32); i < s.levels; i++ {
		step := prices.scaled(&t.priceUnit)
		if first := t.first(i, bids); first != nil {
			*first += step
			price = *first
		} else {
			price += step
		}
		body = le.AppendUint64(le.AppendUint64(body, uint64(price)), uint64(swapUnknown(sizes.scaled(&t.sizeUnit))))
		if s.head&formMask == wideForm {
			body = le.AppendUint64(body, counts.small()^uint64(s.tail)<<32)
		}
	}
	d.body = body
	return body
}
