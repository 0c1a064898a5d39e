package tickfile

import (
	"cmp"
	"errors"
	"io"
	"math"
	"math/bits"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/tickbus/tickbus/client/market"
	"github.com/tickbus/tickbus/internal/message"
)

// GenerateOptions describe an invented market. The zero value is a small, endless one.
type GenerateOptions struct {
	// Seed chooses the market. Equal options give equal ticks, on any machine.
	Seed uint64
	// Symbols is the number of topics. The default is 8.
	Symbols int
	// Start is the time of the images. The default is 2025-01-02T14:30:00Z.
	Start time.Time
	// Rate is the mean number of ticks a second by their own times, over all
	// topics. The default is 1,000. Next never waits: pacing is the caller's.
	Rate float64
	// Count is the number of ticks, images included. 0 is no end.
	Count int64
}

const (
	maxGeneratedSymbols = 4 << 20
	generatedDepth      = 10
	// lowestBid, in cents, keeps every level's price above zero.
	lowestBid = 100
)

// Generate returns a Reader of an invented market: an image of each symbol,
// with ten levels a side, and then deltas and trades as the prices walk at random.
func Generate(options GenerateOptions) (*Reader, error) {
	symbols, rate, start := cmp.Or(options.Symbols, 8), cmp.Or(options.Rate, 1000), options.Start
	if start.IsZero() {
		start = time.Date(2025, time.January, 2, 14, 30, 0, 0, time.UTC)
	}
	switch {
	case symbols < 0 || symbols > maxGeneratedSymbols:
		return nil, message.Errorf(message.ErrInvalid, "a generated market has 1 to %d symbols, not %d", maxGeneratedSymbols, symbols)
	case !(rate >= 1e-3 && rate <= 1e9):
		return nil, message.Errorf(message.ErrInvalid, "a generated market has 0.001 to 1e9 ticks a second, not %v", rate)
	case options.Count < 0:
		return nil, message.Errorf(message.ErrInvalid, "a generated market cannot have %d ticks", options.Count)
	}
	if err := checkYear(start); err != nil {
		return nil, err
	}
	r := &Reader{format: "generated", day: time.Date(start.Year(), start.Month(), start.Day(), 0, 0, 0, 0, start.Location())}
	r.out.now = start.UnixNano()
	for i := range symbols {
		r.out.addTopic(inventSymbol(i))
	}
	r.decoder = &generator{
		out:     &r.out,
		random:  *rand.NewPCG(options.Seed, 0x7469636b627573),
		books:   make([]generatedBook, 0, symbols),
		gapSpan: uint64(2e9 * (1 << gapFractionBits) / rate),
		left:    cmp.Or(options.Count, math.MaxInt64),
	}
	return r, nil
}

// inventSymbol returns three syllables: longer than a real US ticker, and
// different for each index.
func inventSymbol(index int) string {
	const consonants, vowels = "BDFGKLMNPRSTVXZJ", "AEIOU"
	const syllables = len(consonants) * len(vowels)
	const names = syllables * syllables * syllables
	// The multiplier shares no factor with names, so it shuffles them.
	n := int((int64(index%names)*316_433 + 90_911) % int64(names))
	name := make([]byte, 0, 8)
	for range 3 {
		name = append(name, consonants[n%syllables/len(vowels)], vowels[n%len(vowels)])
		n /= syllables
	}
	if index >= names {
		name = strconv.AppendInt(name, int64(index/names), 10)
	}
	return string(name)
}

// generator uses only integers once it has started, so that machines agree.
type generator struct {
	out      *output
	random   rand.PCG
	books    []generatedBook
	gapSpan  uint64 // twice the mean gap between ticks, in fractions of a nanosecond
	fraction uint64 // of a nanosecond, carried to the next gap
	left     int64
	trades   uint64
	levels   [2][]market.Level // bids and asks of the tick being made
}

const gapFractionBits = 16

// generatedBook has bids and then asks, each at every cent from its best outwards.
type generatedBook [2]struct {
	best  int64 // cents
	sizes [generatedDepth]int32
}

// outwards is the step to a worse price, for bids and for asks.
var outwards = [2]int64{-1, +1}

// below returns a random number from 0 to n-1.
func (g *generator) below(n uint64) uint64 {
	high, _ := bits.Mul64(g.random.Uint64(), n)
	return high
}

func (g *generator) size() int32 { return 100 * int32(1+g.below(1+g.below(30))) }

func (g *generator) advanceTime() {
	g.fraction += g.below(g.gapSpan)
	g.out.now += int64(g.fraction >> gapFractionBits)
	g.fraction &= 1<<gapFractionBits - 1
}

func (g *generator) step() (err error) {
	// The second test ends an endless market in the year 2262, before its times wrap.
	if g.left == 0 || g.out.now > math.MaxInt64-int64(24*time.Hour) {
		return io.EOF
	}
	g.levels[0], g.levels[1] = g.levels[0][:0], g.levels[1][:0]
	if len(g.books) < len(g.out.topics) {
		err = g.openBook()
	} else {
		err = g.move()
	}
	g.out.ticks = g.out.ticks[:min(int64(len(g.out.ticks)), g.left)]
	g.left -= int64(len(g.out.ticks))
	g.out.stats.Records += int64(len(g.out.ticks))
	return err
}

func (g *generator) openBook() error {
	var book generatedBook
	bid := 2_000 + int64(g.below(48_000))
	for side := range book {
		s := &book[side]
		s.best = bid + int64(side)
		for i := range s.sizes {
			s.sizes[i] = g.size()
			g.set(side, s.best+int64(i)*outwards[side], s.sizes[i])
		}
	}
	g.books = append(g.books, book)
	return g.out.book(len(g.books)-1, g.levels[0], g.levels[1], market.Open)
}

// move makes one change to one book. Trades widen the spread and new orders
// narrow it, each on a random side, and so the price walks.
func (g *generator) move() error {
	topic, side := int(g.below(uint64(len(g.books)))), int(g.below(2))
	book := &g.books[topic]
	g.advanceTime()
	var tradeErr error
	switch dice, spread := int64(g.below(100)), book[1].best-book[0].best; {
	case dice < 12:
		if book[0].best <= lowestBid {
			side = 1
		}
		tradeErr = g.trade(topic, side)
	case dice < 12+8*(spread-1):
		s := &book[side]
		s.best -= outwards[side]
		copy(s.sizes[1:], s.sizes[:])
		s.sizes[0] = g.size()
		g.set(side, s.best, s.sizes[0])
		g.set(side, s.best+generatedDepth*outwards[side], 0)
	default:
		s, i := &book[side], g.below(1+g.below(generatedDepth))
		s.sizes[i] = g.size()
		g.set(side, s.best+int64(i)*outwards[side], s.sizes[i])
	}
	return errors.Join(tradeErr, g.out.book(topic, g.levels[0], g.levels[1], market.NoPhase))
}

// trade takes some or all of one side's best level.
func (g *generator) trade(topic, side int) error {
	g.advanceTime() // it is two ticks at one time
	g.trades++
	s := &g.books[topic][side]
	price, size := s.best, min(g.size(), s.sizes[0])
	s.sizes[0] -= size
	g.set(side, price, s.sizes[0])
	if s.sizes[0] == 0 {
		s.best += outwards[side]
		copy(s.sizes[:], s.sizes[1:])
		s.sizes[generatedDepth-1] = g.size()
		g.set(side, price+generatedDepth*outwards[side], s.sizes[generatedDepth-1])
	}
	return g.out.trade(topic, market.Trade{
		Price: market.New(price, -2), Size: market.New(int64(size), 0), Side: aggressor(side == 1), ID: g.trades,
	})
}

func (g *generator) set(side int, cents int64, size int32) {
	g.levels[side] = append(g.levels[side], market.Level{Price: market.New(cents, -2), Size: market.New(int64(size), 0)})
}
