// Broadcast publishes a quote for two symbols ten times a second, whether or not
// anyone is listening. Start a second with -priority 1 as its standby.
//
//	tickbus serve &
//	go run ./client/examples/broadcast
//	tickbus book QUOTES ACME
package main

import (
	"context"
	"flag"
	"log"
	"math/rand/v2"
	"os"
	"os/signal"
	"time"

	"github.com/tickbus/tickbus/client"
	"github.com/tickbus/tickbus/client/market"
)

const interval = 100 * time.Millisecond

func main() {
	priority := flag.Int("priority", 2, "subscribers follow the live publisher of the highest")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if err := run(ctx, *priority); err != nil && ctx.Err() == nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, priority int) error {
	bus, err := client.Connect(ctx, "")
	if err != nil {
		return err
	}
	defer func() { _ = bus.Close() }()
	pub, err := bus.Publisher(ctx, "QUOTES", client.WithCodec(client.Market), client.Standby("quotes", priority), client.Heartbeat(interval))
	if err != nil {
		return err
	}
	cents := map[*client.Topic]int64{}
	for name, price := range map[string]int64{"ACME": 102_50, "GLOBEX": 48_10} {
		topic, err := pub.Topic(name)
		if err != nil {
			return err
		}
		cents[topic] = price
	}
	for ticker := time.NewTicker(interval); ctx.Err() == nil; <-ticker.C {
		for topic := range cents {
			cents[topic] += rand.Int64N(3) - 1
			if err := quote(topic, cents[topic]); err != nil {
				return err
			}
		}
		if err := pub.Ready(); err != nil { // every topic has its image now
			return err
		}
	}
	return nil
}

// quote encodes straight into the ring.
func quote(topic *client.Topic, cents int64) error {
	buf, err := topic.Claim(market.MaxSize(2))
	if err != nil {
		return err
	}
	bid := market.Level{Price: market.New(cents, -2), Size: market.New(100, 0)}
	ask := market.Level{Price: market.New(cents+2, -2), Size: market.New(100, 0)}
	if buf, err = market.AppendImage(buf[:0], []market.Level{bid}, []market.Level{ask}, market.Open); err != nil {
		topic.Abandon()
		return err
	}
	return topic.Commit(client.Image, len(buf))
}
