//go:build linux

package python_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tickbus/tickbus/client"
	"github.com/tickbus/tickbus/client/market"
)

const seed = 20200130

// dice makes market bodies. Wild ones reach the ends of every range.
type dice struct {
	*rand.Rand
	wild bool
}

func newDice(t *testing.T) *dice {
	t.Log("seed", seed)
	return &dice{Rand: rand.New(rand.NewPCG(seed, 0))}
}

func (d *dice) number(sign int64) market.Decimal {
	if !d.wild {
		return market.New(sign*(1+d.Int64N(30)), int8(-d.IntN(2)))
	}
	coefficients := []int64{1, 1000, math.MaxInt64, 9e18, 1 + d.Int64N(math.MaxInt64)>>d.IntN(63)}
	exponents := []int8{-128, 127, -9, -8, int8(d.Int())}
	return market.New(sign*coefficients[d.IntN(5)], exponents[d.IntN(5)])
}

func (d *dice) price() market.Decimal { return d.number([]int64{1, 1, 1, -1, 0}[d.IntN(5)]) }

func (d *dice) size(mayBeZero bool) market.Decimal {
	switch n := d.IntN(8); {
	case n == 0:
		return market.Unknown()
	case n < 4 && mayBeZero:
		return d.number(0)
	}
	return d.number(1)
}

func (d *dice) side(direction int, mayBeZero bool) []market.Level {
	levels := make([]market.Level, d.IntN(5))
	for i := range levels {
		if levels[i] = (market.Level{Price: d.price(), Size: d.size(mayBeZero)}); d.IntN(10) == 0 {
			levels[i].Orders = d.Uint32()
		}
	}
	slices.SortFunc(levels, func(a, b market.Level) int { return direction * a.Price.Compare(b.Price) })
	return slices.CompactFunc(levels, func(a, b market.Level) bool { return a.Price.Equal(b.Price) })
}

func (d *dice) body(kind client.Kind) []byte {
	switch phase := market.Phase(d.IntN(6)); kind {
	case client.Image:
		return sure(market.AppendImage(nil, d.side(-1, false), d.side(1, false), phase))
	case client.Delta:
		return sure(market.AppendDelta(nil, d.side(-1, true), d.side(1, true), phase))
	}
	trade := market.Trade{Price: d.price(), Size: d.size(true), Side: market.Side(d.IntN(3)), Flags: market.Flags(d.IntN(8))}
	switch d.IntN(4) {
	case 0:
		trade.ID = d.Uint64()
	case 1:
		trade.TextID = fmt.Append(nil, "é-", d.Int())
	case 2:
		trade.Price, trade.Flags = market.Unknown(), market.FlagCancel
	}
	return sure(market.AppendTrade(nil, trade))
}

func meaning(body []byte) string { return string(sure(market.AppendJSON(nil, body))) }

// Python must read each body as Go does, write what Go reads the same, and refuse the damage that Go refuses.
func TestMarketCodecAgreesWithGo(t *testing.T) {
	w, d := newWorld(t, "unix"), newDice(t)
	var messages [][2]any
	for i := range 3000 {
		kind := client.Image + client.Kind(i%3)
		d.wild = i%2 == 0
		body := d.body(kind)
		switch d.IntN(8) {
		case 0:
			body = body[:d.IntN(len(body))]
		case 1, 2:
			body[d.IntN(len(body))] ^= 1 << d.IntN(8)
		}
		messages = append(messages, [2]any{int(kind), body})
	}
	var results []*struct {
		Meaning  json.RawMessage
		Encoding []byte
	}
	w.python().Get(&results, "decode", messages)
	for i, m := range messages {
		kind, body, got := client.Kind(m[0].(int)), m[1].([]byte), results[i]
		if err := market.Validate(kind, body); (err != nil) != (got == nil) {
			t.Fatalf("%v %x: Go says %v, and Python %v", kind, body, err, got)
		} else if err != nil {
			continue
		}
		if read := meaning(sure(market.AppendFromJSON(nil, kind, got.Meaning))); read != meaning(body) || meaning(got.Encoding) != read {
			t.Fatalf("%v %s: Python reads %s, and writes %s", kind, meaning(body), read, meaning(got.Encoding))
		}
	}
}

// One Python process publishes, and folds its deltas for after a cut. Another keeps the book.
func TestBooksAgreeWithGo(t *testing.T) {
	w, d := newWorld(t, "tcp"), newDice(t)
	to, line := w.python(), w.line()
	from := w.python()
	from.Do("publisher", "F", int(client.Market))
	to.Do("subscribe", "F")
	var book market.Book
	image := d.body(client.Image)
	w.must(book.ApplyImage(image))
	from.Publish(client.Image, "A", image)
	for round := 1; round <= 12; round++ {
		var deltas [][3]any
		for range 50 {
			d.wild = d.IntN(20) == 0
			delta := d.body(client.Delta)
			w.must(book.ApplyDelta(delta))
			deltas = append(deltas, [3]any{int(client.Delta), "A", delta})
		}
		if round%4 == 0 {
			line.Refuse(true)
		}
		from.Do("publish_all", deltas)
		line.Refuse(false)
		var got []byte
		if to.Get(&got, "state_at", int(client.Market), "A", 1+50*round); meaning(got) != meaning(book.AppendImage(nil)) {
			t.Fatalf("round %d: got %s, want %s", round, meaning(got), meaning(book.AppendImage(nil)))
		}
	}
	w.refused(from.Try("publish", int(client.Image), "A", []byte("172.5")), "InvalidError")
}

func (d *dice) json(depth int) any {
	if depth == 0 || d.IntN(8) == 0 {
		return []any{nil, nil, "é\n", json.Number("0.10"), json.Number("-12345678901234567890.123456789012345678901"), []any{nil, d.Int64()}}[d.IntN(6)]
	}
	object := map[string]any{}
	for range d.IntN(4) {
		object[string(rune('a'+d.IntN(4)))] = d.json(depth - 1)
	}
	return object
}

func sorted(text []byte) string {
	var value any
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	sure(0, decoder.Decode(&value))
	return string(sure(json.Marshal(value)))
}

func TestMergePatchesAgreeWithGo(t *testing.T) {
	w, d := newWorld(t, "unix"), newDice(t)
	peer, pub, want := w.python(), w.publisher(client.WithCodec(client.JSON)), []byte(`{"a":null}`)
	peer.Do("subscribe", "F")
	pub.Publish(client.Image, "A", want)
	for seq := 2; seq < 200; seq++ {
		patch := sure(json.Marshal(d.json(3)))
		want = sure(client.NewFolder(client.JSON).Fold(nil, want, [][]byte{patch}))
		pub.Publish(client.Delta, "A", patch)
		var got []byte
		if peer.Get(&got, "state_at", int(client.JSON), "A", seq); sorted(got) != sorted(want) {
			t.Fatalf("after %s: got %s, want %s", patch, got, want)
		}
	}
}
