// Select provides a feed of counters, each of which runs only while someone
// subscribes to it. Any name in capitals is a topic.
//
//	tickbus serve &
//	go run ./client/examples/select
//	tickbus sub COUNTERS ONE two
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strings"
	"time"

	"github.com/tickbus/tickbus/client"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if err := run(ctx); err != nil && ctx.Err() == nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	bus, err := client.Connect(ctx, "")
	if err != nil {
		return err
	}
	defer func() { _ = bus.Close() }()

	var provider *client.Provider
	counts := map[string]int{} // used only in Image and in changes, which share a lock
	stops := map[string]context.CancelFunc{}
	count := func(running context.Context, topic string) {
		for ticker := time.NewTicker(100 * time.Millisecond); running.Err() == nil; <-ticker.C {
			if err := provider.Delta(topic, func() []byte {
				counts[topic]++
				return fmt.Appendf(nil, `{"count":%d}`, counts[topic])
			}); err != nil {
				return
			}
		}
	}
	provider, err = bus.Provide(ctx, "COUNTERS", client.Supplier{
		Start: func(topic string) error {
			if topic != strings.ToUpper(topic) {
				return client.ErrNotFound
			}
			fmt.Printf("start %q\n", topic)
			running, stop := context.WithCancel(ctx)
			stops[topic] = stop
			go count(running, topic)
			return nil
		},
		Image: func(topic string) ([]byte, error) {
			return fmt.Appendf(nil, `{"count":%d,"unit":"ticks"}`, counts[topic]), nil
		},
		Stop: func(topic string) {
			fmt.Printf("stop %q\n", topic)
			stops[topic]()
			delete(stops, topic)
		},
	}, client.WithCodec(client.JSON))
	if err != nil {
		return err
	}
	return provider.Run(ctx)
}
