package cluster_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/tickbus/tickbus/client/queue"
	"github.com/tickbus/tickbus/distributor/internal/jet"
	"github.com/tickbus/tickbus/internal/testnats"
)

func TestOneOfThreeServersIsKilledUnderLoad(t *testing.T) {
	t.Parallel()
	servers := testnats.Start(t)
	a, b := newNode(t, "a", servers.ServerURL(0)), newNode(t, "b", servers.ServerURL(1))
	replicate("F", 6, a, b)
	s, p := subscribe(t, b.Bus, "F", true), newPublisher(t, a.Bus, "F", "")
	orders, group := queue.Named(a.Bus, "orders"), queue.Named(b.Bus, "orders").Group("")
	must(0, orders.Declare(t.Context(), queue.Settings{}))
	must(0, group.Declare(t.Context(), queue.GroupSettings{Timeout: 2 * time.Second}))

	var mu sync.Mutex
	acknowledged, taken, repeats := map[string]uint64{}, map[string]uint64{}, 0 // offsets by id
	load, stop := context.WithCancel(t.Context())
	consuming, finish := context.WithCancel(t.Context())
	var producers, consumer sync.WaitGroup
	defer func() { stop(); finish(); producers.Wait(); consumer.Wait() }()
	producers.Go(func() {
		for ; load.Err() == nil; time.Sleep(2 * time.Millisecond) {
			p.tick(20)
		}
	})
	for producer := range 4 {
		producers.Go(func() {
			for n := 0; load.Err() == nil; {
				id := fmt.Sprint(producer, "-", n)
				if receipt, err := orders.Produce(t.Context(), queue.Message{ID: id, Body: []byte("order " + id)}); err == nil {
					mu.Lock()
					acknowledged[id] = receipt.Offset
					mu.Unlock()
					n++
				}
			}
		})
	}
	consumer.Go(func() {
		for consuming.Err() == nil {
			entries, _ := group.Take(consuming, 100, time.Second) // what fails comes again
			mu.Lock()
			for _, e := range entries {
				if offset, again := taken[e.ID]; string(e.Body) != "order "+e.ID || again && offset != e.Offset {
					t.Errorf("id %s has body %q at offset %d, and was at %d", e.ID, e.Body, e.Offset, offset)
				} else if again {
					repeats++
				}
				taken[e.ID] = e.Offset
			}
			mu.Unlock()
			_ = group.Commit(consuming, entries...)
		}
	})
	awaitMore := func() {
		t.Helper()
		mu.Lock()
		goal := len(acknowledged) + 100
		mu.Unlock()
		await(t, "0 to go", func() string {
			mu.Lock()
			defer mu.Unlock()
			return fmt.Sprint(max(0, goal-len(acknowledged)), " to go")
		})
	}

	awaitMore()
	servers.Kill(servers.Leader("tickbus_queue_" + jet.Key("orders")))
	awaitMore()
	stop()
	producers.Wait()

	await(t, "0 missing", func() string {
		mu.Lock()
		defer mu.Unlock()
		missing := 0
		for id, offset := range acknowledged {
			if taken[id] != offset {
				missing++
			}
		}
		return fmt.Sprint(missing, " missing")
	})
	await(t, p.as("live"), s.String)
	s.awaitAll(t, p)
	finish()
	consumer.Wait()
	t.Logf("%d queue messages, %d delivered again; %d on the feed, %d in gaps", len(acknowledged), repeats, p.count, s.lost)
}

// With two servers gone nothing can be stored, though the nodes still hear each other.
func TestAFeedIsStaleWhileThereIsNoQuorum(t *testing.T) {
	t.Parallel()
	servers := testnats.Start(t)
	a, b := newNode(t, "a", servers.ServerURL(0)), newNode(t, "b", servers.ServerURL(0))
	replicate("F", 2, a, b)
	s, p := subscribe(t, b.Bus, "F", true), newPublisher(t, a.Bus, "F", "p")
	p.tick(500)
	await(t, p.as("live"), s.String)
	old := p.as("stale disconnected")

	servers.Kill(1)
	servers.Kill(2)
	p.tick(500)
	brief := newPublisher(t, a.Bus, "F", "b")
	brief.tick(100)
	must(0, brief.Close())
	await(t, old, s.String)

	servers.Restart(1)
	servers.Restart(2)
	await(t, brief.as("stale ended")+"\n"+p.as("live"), s.String)
	s.awaitAll(t, p)
	s.awaitAll(t, brief)
}
