//go:build linux

package c_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tickbus/tickbus/client"
	"github.com/tickbus/tickbus/client/market"
)

func randomParts(rng *rand.Rand) (coefficient int64, exponent int8) {
	coefficients := []int64{0, math.MinInt64, math.MaxInt64, -math.MaxInt64, rng.Int64N(20) * 100, rng.Int64N(200) - 100, rng.Int64() >> rng.IntN(63)}
	exponents := []int8{0, -2, -2, int8(rng.IntN(9) - 4), int8(rng.IntN(256))}
	return coefficients[rng.IntN(len(coefficients))], exponents[rng.IntN(len(exponents))]
}

func TestDecimalsAgreeWithGo(t *testing.T) {
	p, rng := newWorld(t).startPeer(), rand.New(rand.NewPCG(1, 2))
	for range 1000 {
		ac, ae := randomParts(rng)
		bc, be := randomParts(rng)
		a := market.New(ac, ae)
		count, exact := a.Scaled(be)
		want := fmt.Sprint(a, " ", a.Compare(market.New(bc, be)), " ", map[bool]string{true: fmt.Sprint("1 ", count), false: "0 0"}[exact])
		if got := strings.Join(p.do("decimals", ac, ae, bc, be), " "); got != want {
			t.Fatalf("%de%d and %de%d gave %s, not %s", ac, ae, bc, be, got, want)
		}
	}
}

func randomBody(rng *rand.Rand, kind client.Kind) []byte {
	decimal := func() market.Decimal { return market.New(randomParts(rng)) }
	for {
		var sides [2][]market.Level
		for range rng.IntN(5) {
			side := &sides[rng.IntN(2)]
			*side = append(*side, market.Level{Price: decimal(), Size: decimal(), Orders: uint32(rng.IntN(6) / 5)})
		}
		body, err := market.AppendDelta(nil, sides[0], sides[1], market.Phase(rng.IntN(6)))
		if kind == client.Event {
			body, err = market.AppendTrade(nil, market.Trade{
				Price: decimal(), Size: decimal(), ID: rng.Uint64N(3), TextID: []byte("é7")[:rng.IntN(4)], Side: market.Side(rng.IntN(3)), Flags: market.Flags(rng.IntN(8)),
			})
		}
		if err == nil {
			return body
		}
	}
}

// meaning is a valid body in the words of testdata/peer.c.
func meaning(kind client.Kind, body []byte) string {
	if kind == client.Event {
		t := parsed(market.DecodeTrade(body))
		return fmt.Sprintf("%v %v %d %d %d", t.Price, t.Size, t.ID, t.Side, t.Flags)
	}
	view := parsed(market.Decode(body))
	bids := slices.Collect(view.Bids())
	text := fmt.Sprintf("%d %d", view.Phase(), len(bids))
	for _, l := range slices.AppendSeq(bids, view.Asks()) {
		text += fmt.Sprintf(" %v %v %d", l.Price, l.Size, l.Orders)
	}
	return text
}

func TestMarketBodiesAgreeWithGo(t *testing.T) {
	p, rng := newWorld(t).startPeer(), rand.New(rand.NewPCG(3, 4))
	for range 2000 {
		kind := client.Kind(1 + rng.IntN(3))
		body := randomBody(rng, kind)
		switch rng.IntN(4) {
		case 0:
			body[rng.IntN(len(body))] = byte(rng.IntN(1 << rng.IntN(9)))
		case 1:
			body = body[:len(body)-rng.IntN(min(len(body), 24)+1)]
		}
		words, err := p.try(map[bool]string{true: "trade", false: "levels"}[kind == client.Event], body, kind)
		if want := market.Validate(kind, body); (err == nil) != (want == nil) {
			t.Fatalf("the %v %x gave %v in C, and %v in Go", kind, body, err, want)
		} else if err != nil {
			continue
		}
		last := len(words) - 1
		got, again, want := strings.Join(words[:last], " "), meaning(kind, unhex(words[last])), meaning(kind, body)
		if got != want || again != want {
			t.Fatalf("the %v %x is %q, but C read %q and wrote %q", kind, body, want, got, again)
		}
	}
}
