package queue_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/tickbus/tickbus/client"
	"github.com/tickbus/tickbus/client/queue"
	"github.com/tickbus/tickbus/distributor"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// privateBus stands in for `tickbus serve --data DIR` and client.Connect.
func privateBus(ctx context.Context) (bus *client.Bus, stop func()) {
	dir, err := os.MkdirTemp("", "tb")
	check(err)
	d, err := distributor.Start(distributor.Config{Socket: filepath.Join(dir, "s"), DataDir: dir, Logger: quiet})
	check(err)
	bus, err = client.Connect(ctx, d.Addr())
	check(err)
	return bus, func() { check(bus.Close()); check(d.Close()); check(os.RemoveAll(dir)) }
}

func Example() {
	ctx := context.Background()
	bus, stop := privateBus(ctx)
	defer stop()

	orders := queue.Named(bus, "orders")
	check(orders.Declare(ctx, queue.Settings{}))
	_, err := orders.Produce(ctx, queue.Message{ID: "17", Tag: "LSE.BARC", Body: []byte("buy 100")})
	check(err)

	risk := orders.Group("risk")
	check(risk.Declare(ctx, queue.GroupSettings{Filter: "LSE.*"}))
	entries, err := risk.Take(ctx, 100, queue.Forever)
	check(err)
	fmt.Printf("%d %s\n", entries[0].Offset, entries[0].Body)
	check(risk.Commit(ctx, entries...))
	// Output: 1 buy 100
}

func ExampleCall() {
	ctx := context.Background()
	bus, stop := privateBus(ctx)
	defer stop()

	server := queue.NewServer(bus, queue.ServerSettings{})
	check(server.Register(ctx, "pricing", "cost", func(pence, shares int) int { return pence * shares }))
	ran := make(chan error)
	go func() { ran <- server.Run(ctx) }()

	var cost int
	check(queue.Call(ctx, bus, "pricing", "cost", &cost, 172, 100))
	fmt.Println(cost)
	server.Close()
	check(<-ran)
	// Output: 17200
}
