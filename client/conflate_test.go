package client_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/tickbus/tickbus/client"
)

func TestConflationHoldsStateBackButNotEventsOrStatus(t *testing.T) {
	w := newWorld(t)
	p := w.publisher(client.WithCodec(client.JSON))
	p.put(client.Image, "A", `{"a":1}`)
	in := w.subscribeIn(w.bus.Session(), "*", client.Conflate(time.Hour))
	in.expect(`A image #1 {"a":1} (snapshot)`, "synced")
	p.put(client.Delta, "A", `{"b":2}`)
	p.put(client.Event, "A", `1`)
	p.put(client.Delta, "A", `{"a":null}`)
	p.put(client.Event, "A", `2`)
	must(t, p.topic("A").SetStatus(client.Stale, client.Disconnected))
	in.expect("A event #3 1", "A event #5 2", "A is stale disconnected")
	must(t, p.topic("A").SetStatus(client.Live, 0))
	in.expect() // what it has is not what is live
	must(t, p.Close())
	in.expect(`A image #4 {"b":2} (snapshot) [stale ended]`, "A is stale ended")
}

func TestAConflatedSleeperIsWokenForTheLatestState(t *testing.T) {
	const interval, last = 20 * time.Millisecond, 300
	w := newWorld(t)
	p := w.publisher(client.RingSize(1 << 20))
	p.put(client.Image, "A", "0")
	var before time.Time
	for m, err := range w.bus.Session(client.WithWait(client.Sleep)).Messages(w.ctx, "F", "A", client.Conflate(interval)) {
		if must(t, err); m.Kind != client.Image {
			continue
		}
		if since := time.Since(before); since < interval {
			t.Fatalf("two states came %v apart", since)
		}
		before = time.Now()
		if m.Seq > last {
			break
		}
		for i := range 100 {
			p.put(client.Image, "A", fmt.Sprint(i))
		}
	}
}

func TestAConflatedSubscriptionHoldsNobodyBack(t *testing.T) {
	w := newWorld(t)
	p := w.publisher(client.BackPressure())
	in := w.subscribeIn(w.bus.Session(), "A", client.Conflate(time.Hour))
	in.expect("A is pending", "synced")
	p.put(client.Image, "A", "1")
	in.expect("A image #1 1 (snapshot)")
	p.put(client.Image, "A", "2")
	p.lap()
	in.expect("gap 201", "A image #2 2 (snapshot)", "synced")
	if _, err := in.session.Subscribe(w.ctx, "F", "A", func(*client.Message) {}); !errors.Is(err, client.ErrDuplicateSubscription) {
		t.Errorf("got %v", err)
	}
}
