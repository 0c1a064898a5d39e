package worker

import (
	"errors"
	"math/rand/v2"

	"github.com/tickbus/tickbus/bench/internal/rig"
	"github.com/tickbus/tickbus/client"
	"github.com/tickbus/tickbus/client/market"
)

// timeEach samples calls of publish until the run is over, or it has made limit.
func timeEach(r *rig.Run, limit int, publish func(i int) error) error {
	for i, end := 0, rig.Ticks()+r.Length; i < limit; i++ {
		start := rig.Ticks()
		if err := publish(i); err != nil || start > end {
			return err
		}
		r.Sample(rig.Ticks() - start)
		r.Messages++
	}
	return nil
}

func (w *worker) timeImages() (runFunc, error) {
	out, err := w.openFeed("data")
	return func(r *rig.Run) error {
		return timeEach(r, rig.MaxSamples, func(i int) error { return out.send(uint64(i)) })
	}, err
}

// timeFolds changes random levels of a book with 1,000 a side.
func (w *worker) timeFolds() (runFunc, error) {
	pub, err := w.bus.Publisher(w.ctx, "data", client.WithCodec(client.Market))
	if err != nil {
		return nil, err
	}
	topic, err := pub.Topic("book")
	if err != nil {
		return nil, err
	}
	var bids, asks []market.Level
	for i := range int64(1000) {
		bids = append(bids, market.Level{Price: market.New(50000-i, -2), Size: market.New(100, 0)})
		asks = append(asks, market.Level{Price: market.New(50001+i, -2), Size: market.New(100, 0)})
	}
	image, err := market.AppendImage(nil, bids, asks, market.Open)
	rng, deltas := rand.New(rand.NewPCG(3, 4)), make([][]byte, 4096)
	for i := 0; i < len(deltas) && err == nil; i++ {
		level := market.Level{Price: bids[rng.IntN(len(bids))].Price, Size: market.New(1+rng.Int64N(999), 0)}
		deltas[i], err = market.AppendDelta(nil, []market.Level{level}, nil, market.NoPhase)
	}
	return func(r *rig.Run) error {
		return timeEach(r, rig.MaxSamples, func(i int) error { return topic.Publish(client.Delta, 1, deltas[i%len(deltas)]) })
	}, errors.Join(err, topic.Image(image))
}

// timeGrowth fills a new publisher's table in each run.
func (w *worker) timeGrowth() (runFunc, error) {
	names, body := make([]string, w.Topics), make([]byte, w.Size)
	for i := range names {
		names[i] = topicName(i)
	}
	return func(r *rig.Run) error {
		pub, err := w.bus.Publisher(w.ctx, "data")
		if err != nil {
			return err
		}
		err = timeEach(r, len(names), func(i int) error {
			topic, err := pub.Topic(names[i])
			if err != nil {
				return err
			}
			return topic.Publish(client.Image, 1, body)
		})
		// Status returns once the distributor is done with the lane, and so out of the next run's way.
		closeErr := pub.Close()
		_, statusErr := w.bus.Status(w.ctx, "data")
		return errors.Join(err, closeErr, statusErr)
	}, nil
}
