package client

import (
	"context"
	"fmt"

	"github.com/tickbus/tickbus/internal/lane"
	"github.com/tickbus/tickbus/internal/message"
	"github.com/tickbus/tickbus/internal/wire"
)

// Send sends an Image, Delta or Event to one client, which gets it in each of its
// subscriptions that match. It goes through the distributor, so nobody else can
// read it. It has no source, so it never goes stale, and it is lost if the
// client's connection breaks just then. For prices, use Topic.Send.
func (b *Bus) Send(ctx context.Context, client, feed, topic string, kind Kind, data []byte) error {
	if _, err := b.send(ctx, client, feed, wire.Parcel{Topic: topic, Kind: kind, Data: data}); err != nil {
		return fmt.Errorf("feed %.255q, topic %.255q: %w", feed, topic, err)
	}
	return nil
}

// Send is Bus.Send from this publisher: the client gets the message after all that
// was published before the call, and before all that is published after it.
func (t *Topic) Send(ctx context.Context, client string, kind Kind, data []byte) error {
	p := t.pub
	return p.do(t, len(data), func() error {
		p.ticket = max(p.ticket+1, p.ring.Pos())
		sent, err := p.bus.send(ctx, client, p.feed, wire.Parcel{Topic: t.name, Kind: kind, Source: p.source, Ticket: p.ticket, Data: data})
		for i := 0; err == nil && i < len(sent.Watches); i++ {
			marker, body := lane.Marker(kind, sent.Watches[i], p.ticket)
			err = p.ring.Publish(&t.state, marker, 0, body)
		}
		return err
	})
}

func (b *Bus) send(ctx context.Context, client, feed string, parcel wire.Parcel) (*wire.Sent, error) {
	parcel.Time = now()
	send := &wire.Send{Client: client, Feed: feed, Parcel: parcel}
	if err := send.Check(); err != nil {
		return nil, err
	}
	return call[*wire.Sent](ctx, b, request{frame: frameOf(send), once: true})
}

// received runs under Bus.mu when a send arrives for the watch.
func (w *watch) received(p *wire.Parcel) {
	s, size := w.session, len(p.Data)+lane.SendOverhead
	if s.sendBytes+size > lane.MaxSendBytes {
		// A send with a marker becomes a gap there.
		if p.Source == 0 {
			if w.droppedSends++; w.droppedSends == 1 {
				w.post(w.reportDroppedSends)
			}
		}
		return
	}
	s.sendBytes += size
	m := &Message{Feed: w.feed, Topic: p.Topic, Kind: p.Kind, Time: p.Time, Source: p.Source, Data: p.Data, Sent: true}
	w.post(func() {
		if p.Source != 0 {
			if src := w.source(p.Source); src != nil {
				src.QueueSend(p.Ticket, m)
			}
			return
		}
		for _, sub := range w.subscribers {
			if sub.subscriber.Patterns.Match(m.Topic) {
				sub.subscriber.Deliver(m)
			}
		}
	})
}

func (w *watch) reportDroppedSends() {
	b := w.session.bus
	b.mu.Lock()
	lost := w.droppedSends
	w.droppedSends = 0
	b.mu.Unlock()
	w.deliverToAll(&message.Message{Feed: w.feed, Kind: Gap, Lost: lost})
	w.oweSyncedToAll()
}
