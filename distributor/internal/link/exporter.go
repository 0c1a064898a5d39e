package link

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync/atomic"

	"github.com/tickbus/tickbus/client"
	"github.com/tickbus/tickbus/distributor/internal/port"
	"github.com/tickbus/tickbus/internal/lane"
	"github.com/tickbus/tickbus/internal/relay"
	"github.com/tickbus/tickbus/internal/stream"
	"github.com/tickbus/tickbus/internal/wire"
)

// exporter is the end of a link that has the feed. It watches the feed as one
// subscriber, whose topics are all that is wanted downstream.
type exporter struct {
	*link
	port      port.Port
	watch     uint64
	sender    *stream.Sender
	pump      *relay.Pump
	sendBytes atomic.Int64  // waiting for the pump
	backlog   atomic.Int64  // bytes of changes of interest
	watching  chan struct{} // closed once it is

	// Only the pump's goroutine uses these.
	interest interest
	asking   int  // of the first wants, those that this bus's own links have yet to grant
	asked    bool // the importer has said all that it wanted at first
	begun    bool
	offers   []*wire.Offer // until it has begun
	early    []uint64      // wants to grant then
	// unannounced has, by id, the client of each subscription that providers have yet to hear of.
	unannounced map[uint64]string
}

const (
	// maxBacklog bounds the interest that the pump has yet to hear of.
	maxBacklog = 512 << 20
	// changeOverhead is what a change of interest, and each of its patterns, counts for there.
	changeOverhead = 64
)

func newExporter(l *link) *exporter {
	e := &exporter{link: l, sender: stream.NewSender(streamID, l.conn), watch: wire.RandomID(), watching: make(chan struct{}), unannounced: map[uint64]string{}}
	e.pump = relay.NewPump(e.sender, e.interest.match)
	return e
}

func (e *exporter) run(ctx context.Context, p port.Port) error {
	defer context.AfterFunc(ctx, e.sender.Close)()
	defer e.sender.Close()
	e.port = p
	e.mu.Lock()
	e.tellRoutes = func(routes []wire.Route) { e.tell(&wire.Upstream{Routes: routes}) }
	e.tellRoutes(e.routes())
	e.mu.Unlock()
	// As if it had watched from the start, so that it hears of every source that has ended.
	if _, err := port.Call[*wire.Watching](p, wire.Frame{Body: &wire.Watch{Watch: e.watch, Feed: e.feed, Instance: p.Instance(), To: e.remote}}); err != nil {
		e.pump.Do(func() error { return err })
	}
	close(e.watching)
	err := e.pump.Run(ctx)
	for _, offer := range e.offers {
		offer.Seat.Close()
	}
	return err
}

func (e *exporter) tell(body wire.Body) {
	e.pump.Do(func() error { e.pump.Control(wire.Frame{Body: body}); return nil })
}

func (e *exporter) Congested() bool { return e.sendBytes.Load() > wire.MaxQueued/2 }

func (e *exporter) Push(body wire.Body, _ []*os.File) {
	switch body := body.(type) {
	case *wire.Offer:
		if !e.pump.Do(func() error { return e.offered(body) }) {
			wire.Frame{Body: body}.Discard()
		}
	case *wire.Missed:
		e.pump.Do(func() error {
			if !e.begun {
				return e.passMissed(body.Sources) // ahead of the lanes, whose gaps start where these end
			}
			e.afterAll(func() error { return e.passMissed(body.Sources) })
			return nil
		})
	case *wire.Delivery:
		size := int64(len(body.Parcel.Data) + lane.SendOverhead)
		e.sendBytes.Add(size)
		e.pump.Do(func() error {
			e.sendBytes.Add(-size)
			e.pump.QueueSend(body.For, body.Parcel)
			return nil
		})
	}
}

// offered keeps lanes back until all that the importer wants is flowing into them.
// Whatever they have passed over by then is in its gap.
func (e *exporter) offered(offer *wire.Offer) error {
	if offer.Refusal.Code != 0 {
		return fmt.Errorf("source %v: %w", offer.Source, &offer.Refusal)
	}
	if !e.begun || offer.Start != uint8(lane.AtFirst) {
		offer.Start = uint8(lane.AtHead)
	}
	if !e.begun {
		e.offers = append(e.offers, offer)
		return nil
	}
	return e.pump.Take(offer, client.NewFolder(offer.Codec), func() { _ = port.Ask(e.port, &wire.Finish{Watch: e.watch, Source: offer.Source}) })
}

func (e *exporter) begin() error {
	if e.begun || !e.asked || e.asking > 0 {
		return nil
	}
	offers := e.offers
	e.begun, e.offers = true, nil
	for i, offer := range offers {
		// It may have ended without the topics that are wanted, so it is told as missed.
		if offer.Seat.Gone() != 0 {
			offer.Seat.Close()
			_ = port.Ask(e.port, &wire.Finish{Watch: e.watch, Source: offer.Source, Failed: true}) // or the link is ending
		} else if err := e.offered(offer); err != nil {
			e.offers = offers[i+1:]
			return err
		}
	}
	for _, id := range e.early {
		e.grant(id)
	}
	e.early = nil
	e.pump.AfterAll(func() { e.tell(&wire.Mark{What: wire.MarkBegin}) })
	if e.onUp != nil {
		e.onUp()
	}
	return e.announce()
}

// announce waits until the lanes are carried, or what a provider sent in answer would be lost.
func (e *exporter) announce() error {
	if !e.begun {
		return nil
	}
	for _, id := range slices.Sorted(maps.Keys(e.unannounced)) {
		subscribe := &wire.Subscribe{Watch: e.watch, Subscription: id, Patterns: e.interest.wants[id].Texts(), For: e.unannounced[id]}
		delete(e.unannounced, id)
		if err := port.Ask(e.port, subscribe); err != nil {
			return err
		}
	}
	return nil
}

func (e *exporter) receive(f wire.Frame) error {
	var task func() error
	size := changeOverhead
	switch body := f.Body.(type) {
	case *wire.Ack:
		e.sender.Ack(body.Position)
		return nil
	case *wire.Mark:
		task = func() error { e.asked = true; return e.begin() }
	case *wire.Interest:
		task = func() error { return e.follow(body) }
		size += len(body.Client)
		for _, p := range body.Patterns {
			size += changeOverhead + len(p)
		}
	default:
		return nil
	}
	if e.backlog.Add(int64(size)) > maxBacklog {
		return wire.Errorf(wire.Limit, "%d MiB of changes of interest are waiting, which is the limit", maxBacklog>>20)
	}
	<-e.watching
	e.pump.Do(func() error { e.backlog.Add(-int64(size)); return task() })
	return nil
}

// follow makes a change of interest downstream its own.
func (e *exporter) follow(in *wire.Interest) error {
	switch in.Stage {
	case wire.Wanted:
		return e.want(in)
	case wire.Announced:
		if _, ok := e.interest.wants[in.ID]; ok {
			e.unannounced[in.ID] = in.Client
			return e.announce()
		}
	case wire.Reminded:
		if len(in.Patterns) == 1 {
			return port.Ask(e.port, &wire.Remind{Watch: e.watch, Subscription: in.ID, Pattern: in.Patterns[0]})
		}
	case wire.Dropped:
		delete(e.unannounced, in.ID)
		if e.interest.remove(in.ID) {
			e.pump.Retune()
		}
		return port.Ask(e.port, &wire.Unsubscribe{Watch: e.watch, Subscription: in.ID})
	}
	return nil
}

// want grants a want once this bus's own links have, and its topics are in the stream.
func (e *exporter) want(in *wire.Interest) error {
	added, err := e.interest.add(in.ID, in.Patterns)
	if err != nil {
		return err
	}
	if added {
		e.pump.Retune()
	}
	first := !e.asked
	if first {
		e.asking++
	}
	e.port.Do(wire.Frame{Body: &wire.Want{Watch: e.watch, Subscription: in.ID, Patterns: in.Patterns, Hops: in.Hops}}, func(reply wire.Body) {
		e.pump.Do(func() error {
			if _, err := wire.ReplyAs[*wire.OK](reply); err != nil {
				return err
			}
			if first {
				e.asking--
			}
			if e.begun {
				e.grant(in.ID)
				return nil
			}
			e.early = append(e.early, in.ID)
			return e.begin()
		})
	})
	return nil
}

// grant passes last values only after the end of each lane that ended without them.
func (e *exporter) grant(id uint64) {
	e.afterAll(func() error {
		if err := e.passLastValues(e.interest.takeFresh(id)); err != nil {
			return err
		}
		e.pump.MarkPlaces()
		e.pump.Control(wire.Frame{Body: &wire.Mark{What: wire.MarkGranted, ID: id}})
		return nil
	})
}

func (e *exporter) afterAll(task func() error) { e.pump.AfterAll(func() { e.pump.Do(task) }) }
