package market_test

import (
	"encoding/hex"
	"errors"
	"strings"
	"testing"

	"github.com/tickbus/tickbus/client/market"
	"github.com/tickbus/tickbus/internal/message"
)

var (
	quote     = must(market.AppendImage(nil, []market.Level{level("320.14", "25")}, []market.Level{level("320.3", "100")}, market.Open))
	wideDelta = must(market.AppendDelta(nil, nil, []market.Level{{Price: market.New(-5, -1), Size: market.Unknown(), Orders: 2}}, market.NoPhase))
	trade     = must(market.AppendTrade(nil, market.Trade{
		Price: market.New(32014, -2), Size: market.New(25, 0), ID: 7, Side: market.Sell, Flags: market.FlagHidden,
	}))
)

func TestTheBytesOfVersion1AreFixed(t *testing.T) {
	for want, body := range map[string][]byte{
		"0131fe0001000000 0e7d000000000000 1900000000000000 1e7d000000000000 6400000000000000": quote,
		"0102000000000000 fbffffffffffffff 0000000000000080 02000000ff000000":                  wideDelta,
		"0103fe0002020000 0e7d000000000000 1900000000000000 0700000000000000":                  trade,
	} {
		if got := hex.EncodeToString(body); got != strings.ReplaceAll(want, " ", "") {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestEncodersRefuseBadLevels(t *testing.T) {
	for want, bids := range map[string][]market.Level{
		"out of order":  {level("1", "1"), level("2", "1")},
		"repeated":      {level("1", "1"), {Price: market.New(10, -1), Size: market.New(1, 0)}},
		"negative size": {level("1", "-1")},
		"size 0":        {level("1", "0")},
		"no price":      {{Price: market.Unknown(), Size: market.New(1, 0)}},
	} {
		got, err := market.AppendImage([]byte("kept"), bids, nil, market.NoPhase)
		if !errors.Is(err, market.ErrInvalid) || !strings.Contains(err.Error(), want) || string(got) != "kept" {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
}

func TestAnUnknownVersionIsNamed(t *testing.T) {
	for kind, body := range map[message.Kind][]byte{message.Image: quote, message.Delta: wideDelta, message.Event: trade} {
		err := market.Validate(kind, append([]byte{9}, body[1:]...))
		if !errors.Is(err, market.ErrVersion) || !strings.Contains(err.Error(), "version 9") {
			t.Errorf("%s: %v", kind, err)
		}
	}
}

func TestABodyMustSuitItsKind(t *testing.T) {
	if market.Validate(message.Event, quote) == nil || market.Validate(message.Delta, trade) == nil || market.Validate(message.Gap, quote) == nil {
		t.Error("a body passed as another kind")
	}
}

func BenchmarkAppendQuote(b *testing.B) {
	bids, asks := []market.Level{level("320.14", "25")}, []market.Level{level("320.31", "100")}
	buf := make([]byte, 0, 64)
	for b.Loop() {
		_, _ = market.AppendImage(buf, bids, asks, market.NoPhase)
	}
}

func BenchmarkDecodeQuote(b *testing.B) {
	for b.Loop() {
		v, _ := market.Decode(quote)
		v.Bid(0)
		v.Ask(0)
	}
}
