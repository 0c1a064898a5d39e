package channel_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/tickbus/tickbus/client"
	"github.com/tickbus/tickbus/client/channel"
	"github.com/tickbus/tickbus/distributor"
)

func Example() {
	ctx, stop := context.WithCancel(context.Background())
	dir := must(os.MkdirTemp("", "tb"))
	defer func() { _ = os.RemoveAll(dir) }()
	server := must(distributor.Start(distributor.Config{Socket: filepath.Join(dir, "s"), DataDir: dir, Logger: quiet, Fresh: true}))
	defer func() { _ = server.Close() }()
	bus := must(client.Connect(ctx, server.Addr()))
	defer func() { _ = bus.Close() }()

	risk := channel.Named(bus, "risk")
	if err := risk.Declare(ctx, channel.Definition{
		Feeds:    []channel.Feed{{Feed: "LSE", Patterns: []string{"B*"}}},
		Template: `{{if .Codec}}{{.Topic}}|{{.Status}}|{{fixed 2 .Data}}{{else}}{{.Kind}}|{{.Topic}}|{{.Status}}|{{.Reset}}{{end}}`,
	}); err != nil {
		log.Panic(err)
	}
	if err := must(must(bus.Publisher(ctx, "LSE")).Topic("BARC")).Image([]byte("172.5")); err != nil {
		log.Panic(err)
	}

	_ = risk.Deliver(ctx, channel.ReceiverFunc(func(_ context.Context, b *channel.Batch) error {
		for _, r := range b.Records {
			if r.Kind == client.Image {
				fmt.Printf("%s", r.Text)
				stop()
			}
		}
		return nil // commits the batch
	}), channel.DeliverySettings{})
	// Output: BARC|live|172.50
}
