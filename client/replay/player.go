package replay

import (
	"context"
	"math"
	"time"

	"github.com/tickbus/tickbus/client"
	"github.com/tickbus/tickbus/client/tickfile"
)

// player publishes ticks: each when it is due, or at full speed in batches.
type player struct {
	pub     *client.Publisher
	pacer   pacer
	unpaced bool
	restamp bool
	batched int // ticks in the open batch
	topics  map[*client.Topic]bool
	stats   Stats
}

// batchTicks is enough to spread the cost of a commit, and is filled in microseconds.
const batchTicks = 64

func newPlayer(pub *client.Publisher, o Options) *player {
	return &player{
		pub: pub, pacer: pacer{speed: o.Speed, maxIdle: o.MaxIdle}, unpaced: math.IsInf(o.Speed, 1),
		restamp: o.Restamp, topics: map[*client.Topic]bool{},
	}
}

// begin starts a pass, with the books that the skipped ticks built.
func (p *player) begin(symbols []*symbol, at int64) error {
	p.pacer.reset()
	var image []byte
	for _, sym := range symbols {
		if sym.book == nil {
			continue
		}
		image, sym.book = sym.book.AppendImage(image[:0]), nil
		if err := p.publish(sym, client.Image, at, image); err != nil {
			return err
		}
	}
	return nil
}

func (p *player) play(ctx context.Context, sym *symbol, tick *tickfile.Tick) error {
	if !p.unpaced {
		if err := p.pacer.wait(ctx, tick.Time); err != nil {
			return err
		}
		return p.publish(sym, tick.Kind, tick.Time, tick.Data)
	}
	if p.batched == 0 {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := p.pub.Begin(); err != nil {
			return err
		}
	}
	p.batched++
	if err := p.publish(sym, tick.Kind, tick.Time, tick.Data); err != nil || p.batched < batchTicks {
		return err
	}
	return p.flush()
}

func (p *player) publish(sym *symbol, kind client.Kind, at int64, data []byte) (err error) {
	if sym.topic == nil {
		if sym.topic, err = p.pub.Topic(sym.name); err != nil {
			return err
		}
		p.topics[sym.topic] = true
		p.stats.Topics = len(p.topics)
	}
	if p.restamp {
		at = time.Now().UnixNano()
	}
	if err = sym.topic.Publish(kind, at, data); err == nil {
		p.stats.Messages++
	}
	return err
}

func (p *player) flush() error {
	if p.batched == 0 {
		return nil
	}
	p.batched = 0
	return p.pub.Flush()
}
