// Strategy keeps a book for each symbol of a market feed, and says when it would
// quote and when it would stand aside. It never acts on a book that may be old.
//
//	tickbus serve &
//	go run ./client/examples/broadcast &
//	go run ./client/examples/strategy QUOTES
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"

	"github.com/tickbus/tickbus/client"
	"github.com/tickbus/tickbus/client/market"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: strategy FEED")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if err := run(ctx, os.Args[1]); err != nil && ctx.Err() == nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, feed string) error {
	bus, err := client.Connect(ctx, "")
	if err != nil {
		return err
	}
	defer func() { _ = bus.Close() }()
	session, s := bus.Session(), &strategy{books: map[key]*book{}}
	if _, err := session.Subscribe(ctx, feed, "*", s.handle); err != nil {
		return err
	}
	return session.Run(ctx)
}

type strategy struct {
	books  map[key]*book
	synced bool
}

// key keeps sources apart: one's deltas do not apply to another's image.
type key struct {
	source client.Source
	topic  string
}

type book struct {
	market.Book
	live bool
}

func (s *strategy) handle(m *client.Message) {
	switch m.Kind {
	case client.Gap:
		s.synced = false
		fmt.Println("behind: standing aside from everything")
	case client.Synced:
		s.synced = true
		for k, b := range s.books {
			s.act(k.topic, b)
		}
	case client.Image, client.Delta, client.StatusChange:
		s.update(m)
	}
}

func (s *strategy) update(m *client.Message) {
	k := key{m.Source, m.Topic}
	b := s.books[k]
	if b == nil {
		b = &book{}
		s.books[k] = b
	}
	var err error
	switch m.Kind {
	case client.Image:
		err = b.ApplyImage(m.Data)
	case client.Delta:
		err = b.ApplyDelta(m.Data)
	}
	if err != nil {
		log.Fatalf("%q: %v", m.Topic, err)
	}
	if b.live = m.Status == client.Live; b.live {
		s.act(m.Topic, b)
	} else if m.Kind == client.StatusChange {
		fmt.Printf("%q is %v %v: standing aside\n", m.Topic, m.Status, m.Reason)
	}
	if m.Reason == client.Ended || m.Reason == client.Died || m.Reason == client.Superseded {
		if m.Kind == client.StatusChange {
			delete(s.books, k) // whoever comes next starts with an image
		}
	}
}

func (s *strategy) act(topic string, b *book) {
	bid, hasBid := b.BestBid()
	ask, hasAsk := b.BestAsk()
	if s.synced && b.live && hasBid && hasAsk && b.Phase() != market.Halted {
		fmt.Printf("%q: quoting inside %v / %v\n", topic, bid.Price, ask.Price)
	}
}
