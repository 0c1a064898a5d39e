package tickfile_test

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/tickbus/tickbus/client/tickfile"
)

func generate(options tickfile.GenerateOptions) *result {
	return read(func(tickfile.Options) (*tickfile.Reader, error) { return tickfile.Generate(options) })
}

func TestASeedGivesOneMarket(t *testing.T) {
	options := tickfile.GenerateOptions{Seed: 1, Count: 500}
	first, again := generate(options), generate(options)
	options.Seed++
	if !slices.Equal(first.ticks, again.ticks) || !slices.Equal(first.times, again.times) || slices.Equal(first.ticks, generate(options).ticks) {
		t.Error("the ticks do not follow the seed")
	}
}

func TestAGeneratedMarketIsPlausible(t *testing.T) {
	const symbols, count, rate = 3, 100_000, 3e6
	start := time.Unix(1_700_000_000, 0)
	r := must(tickfile.Generate(tickfile.GenerateOptions{Seed: 5, Symbols: symbols, Start: start, Rate: rate}))
	var s subscriber
	last, prices := start.UnixNano(), map[float64]bool{}
	for i := range count {
		tick := must(r.Next())
		must(0, s.take(tick))
		book := s.books[tick.Topic]
		bid, _ := book.BestBid()
		ask, _ := book.BestAsk()
		bids, asks := book.Depth()
		if (tick.Kind == tickfile.Image) != (i < symbols) || tick.Time < last || bids != 10 || asks != 10 || bid.Price.Compare(ask.Price) >= 0 {
			t.Fatalf("tick %d, %+v, leaves %d bids and %d asks: %s", i, tick, bids, asks, s.top(tick.Topic))
		}
		last, prices[bid.Price.Float64()] = tick.Time, true
	}
	if got := count / time.Unix(0, last).Sub(start).Seconds(); math.Abs(got/rate-1) > 0.02 || s.trades < count/20 || len(prices) < 30 {
		t.Errorf("%.0f ticks a second, %d trades, %d best bids", got, s.trades, len(prices))
	}
}

func TestCountIsExactEvenInsideATrade(t *testing.T) {
	for count := int64(1); count < 60; count++ {
		if got := generate(tickfile.GenerateOptions{Count: count}); got.err != nil || int64(len(got.ticks)) != count {
			t.Errorf("%d ticks and error %v, want %d", len(got.ticks), got.err, count)
		}
	}
}

func TestGeneratedSymbolsAreDistinct(t *testing.T) {
	names := must(tickfile.Generate(tickfile.GenerateOptions{Symbols: 20_000})).Topics()
	if slices.Sort(names); len(slices.Compact(names)) != 20_000 {
		t.Error("a symbol is repeated")
	}
}

func TestGenerateRefusesNonsense(t *testing.T) {
	for _, options := range []tickfile.GenerateOptions{{Symbols: -1}, {Rate: -1}, {Rate: math.NaN()}, {Count: -1}, {Start: time.Unix(1<<40, 0)}} {
		if _, err := tickfile.Generate(options); err == nil {
			t.Errorf("%+v was accepted", options)
		}
	}
}

func BenchmarkGenerate(b *testing.B) {
	benchmark(b, func() (*tickfile.Reader, error) {
		return tickfile.Generate(tickfile.GenerateOptions{Symbols: 1000, Count: 1_000_000})
	})
}
