package main

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	"github.com/tickbus/tickbus/client"
	"github.com/tickbus/tickbus/client/jsonform"
	"github.com/tickbus/tickbus/client/market"
)

// topicBooks is one topic's book in each source that has it, since two sources'
// deltas must never meet.
type topicBooks struct {
	feed, topic string
	sources     []*sourceBook // the one that last gave an image is last
}

type sourceBook struct {
	market.Book
	source    client.Source
	status    client.Status
	reason    client.Reason
	imaged    bool
	healing   bool // between a gap and synced
	seq       uint64
	time      int64
	lastTrade *market.Trade
}

func newTopicBooks(feed, topic string) *topicBooks { return &topicBooks{feed: feed, topic: topic} }

// apply reports whether the message concerns the book that is shown.
func (t *topicBooks) apply(m *client.Message) (shown bool, err error) {
	switch {
	case m.Sent && m.Source == 0, m.Status == client.Pending && m.Source == 0:
		return false, nil
	case m.Kind.HasData() && m.Codec != client.Market:
		return false, fmt.Errorf("feed %q has codec %v, not market, so it has no books; see its data with get or sub", t.feed, m.Codec)
	case !m.Kind.HasData() && m.Kind != client.StatusChange:
		for _, b := range t.sources {
			b.healing = m.Kind != client.Synced && (b.healing || m.Kind == client.Gap && m.Source == b.source)
		}
		return false, nil
	}
	before := t.shown()
	b := t.find(m)
	if err := b.apply(m); err != nil {
		return false, fmt.Errorf("feed %q, topic %q, seq %d: %w", t.feed, t.topic, m.Seq, err)
	}
	return b == before || b == t.shown(), nil
}

func (t *topicBooks) find(m *client.Message) *sourceBook {
	i := slices.IndexFunc(t.sources, func(b *sourceBook) bool { return b.source == m.Source })
	if i < 0 {
		i, t.sources = len(t.sources), append(t.sources, &sourceBook{source: m.Source})
	}
	b := t.sources[i]
	if m.Kind == client.Image || m.Kind == client.Delta && !b.imaged || m.Status == client.Deleted {
		// What an ended source left is out of date from here on.
		t.sources = append(slices.DeleteFunc(t.sources, func(other *sourceBook) bool {
			return other == b || other.reason == client.Ended || other.reason == client.Died || other.reason == client.Superseded
		}), b)
	}
	return b
}

func (b *sourceBook) apply(m *client.Message) error {
	b.status, b.reason = m.Status, m.Reason
	if m.Status == client.NoImage || m.Status == client.Deleted || m.Status == client.Pending {
		b.imaged = false
	}
	switch {
	case m.Kind == client.Image:
		b.imaged, b.healing, b.seq, b.time = true, false, m.Seq, m.Time
		return b.ApplyImage(m.Data)
	case m.Kind == client.Delta && b.imaged:
		b.seq, b.time = m.Seq, m.Time
		return b.ApplyDelta(m.Data)
	case m.Kind == client.Event:
		trade, err := market.DecodeTrade(m.Data)
		if err == nil && trade.Flags&market.FlagCancel == 0 {
			b.lastTrade = &market.Trade{Price: trade.Price, Size: trade.Size, Side: trade.Side, Flags: trade.Flags}
		}
		return err
	}
	return nil
}

// shown returns the live source that last gave an image, or else a stale one,
// or else one with no image, or nil.
func (t *topicBooks) shown() (best *sourceBook) {
	for _, b := range t.sources {
		if best == nil || b.rank() >= best.rank() {
			best = b
		}
	}
	return best
}

func (b *sourceBook) rank() int {
	switch {
	case b.imaged && b.status == client.Live:
		return 2
	case b.imaged:
		return 1
	}
	return 0
}

// view copies the best levels of the book that is shown: with a depth of 0, all.
func (t *topicBooks) view(depth int) bookView {
	v := bookView{Feed: t.feed, Topic: t.topic, Status: client.Pending, Bids: []market.Level{}, Asks: []market.Level{}}
	b := t.shown()
	if b == nil {
		return v
	}
	v.Source, v.Status, v.Reason, v.Healing = b.source, b.status, b.reason, b.healing
	if !b.imaged || b.status == client.NotFound {
		v.Status = cmp.Or(b.status, client.NoImage)
		return v
	}
	v.Seq, v.Time, v.Phase = b.seq, string(jsonform.AppendTime(nil, b.time)), b.Phase()
	v.Bids, v.Asks = appendBest(v.Bids, b.Bids(), depth), appendBest(v.Asks, b.Asks(), depth)
	if b.lastTrade != nil {
		v.LastTrade = tradeText(*b.lastTrade)
	}
	return v
}

func appendBest(levels []market.Level, side iter.Seq[market.Level], depth int) []market.Level {
	for level := range side {
		if levels = append(levels, level); len(levels) == depth {
			break
		}
	}
	return levels
}
