package client_test

import (
	"fmt"
	"testing"

	"github.com/tickbus/tickbus/client"
)

func TestASendReachesOneClientInOrderWithPublishes(t *testing.T) {
	w := newWorld(t)
	p := w.publisher()
	addressee := w.connect("addressee")
	in, bystander := w.subscribeIn(addressee.Session(), "A"), w.subscribe("A")
	in.take(2)
	bystander.take(2)
	var want, published []string
	for i := 1; i <= 100; i++ {
		must(t, p.topic("A").Send(w.ctx, addressee.ID(), client.Image, fmt.Append(nil, i)))
		p.put(client.Delta, "A", "next")
		delta := fmt.Sprintf("A delta #%d next", i)
		want, published = append(want, fmt.Sprintf("A image #0 %d (sent)", i), delta), append(published, delta+" [no-image]")
	}
	in.expect(want...)
	bystander.expect(published...)

	must(t, p.topic("A").Send(w.ctx, addressee.ID(), client.Image, []byte("lost")))
	_, err := addressee.Status(w.ctx, "F") // the reply comes after the send, so one gap counts both
	must(t, err)
	p.lap()
	in.expect("gap 201", "A is no-image", "synced")
	must(t, p.topic("A").Send(w.ctx, addressee.ID(), client.Image, []byte("again")))
	in.expect("A image #0 again (sent)")
}

func TestASendNeedsARecipient(t *testing.T) {
	w := newWorld(t)
	other := w.connect("other")
	in := w.subscribeIn(other.Session(), "A*")
	in.take(1)
	send := func(topic string, data []byte) error {
		return w.bus.Send(w.ctx, other.ID(), "F", topic, client.Event, data)
	}
	must(t, send("AB", []byte("hi")))
	in.expect("AB event #0 hi (sent)")
	expectError(t, send("B", nil), client.ErrNoRecipient, "does not subscribe")
	expectError(t, send("A", make([]byte, 2<<20)), client.ErrLimit, "2 MiB is over the limit of 1 MiB")
	must(t, other.Close())
	w.until("it has gone", func() bool { return len(w.feedStatus().Subscribers) == 0 })
	expectError(t, send("A", nil), client.ErrNoRecipient, "not connected")
}

func TestSendsThatASessionHasNoRoomForBecomeAGap(t *testing.T) {
	w := newWorld(t)
	in := w.subscribe("*")
	in.take(1)
	for range 70 {
		must(t, w.bus.Send(w.ctx, w.bus.ID(), "F", "A", client.Event, make([]byte, 1<<20)))
	}
	if got := in.take(65); len(got) != 65 || got[63] != "gap 7" || got[64] != "synced" {
		t.Errorf("got %d messages, ending %q", len(got), got[len(got)-2:])
	}
}

func TestAProviderHearsOfEverySubscription(t *testing.T) {
	w := newWorld(t)
	stays, leaves := w.connect("stays"), w.connect("leaves")
	w.subscribeIn(stays.Session(), client.Exact("BRK*"))
	n, err := w.bus.Notify(w.ctx, "F")
	must(t, err)
	expect := func(want client.Notification) {
		t.Helper()
		want.Feed = "F"
		select {
		case got := <-n.C:
			if got != want {
				t.Fatalf("got %+v, want %+v", got, want)
			}
		case <-w.ctx.Done():
			t.Fatalf("no %+v", want)
		}
	}
	expect(client.Notification{Client: stays.ID(), Topic: "BRK*", Add: true, Count: 1})
	w.expectSnapshot() // not a subscription
	in := w.subscribeIn(leaves.Session(), "BRK*")
	expect(client.Notification{Client: leaves.ID(), Topic: "BRK*", Pattern: true, Add: true, Count: 1})
	w.subscribeIn(in.session, `BRK\*`)
	expect(client.Notification{Client: leaves.ID(), Topic: "BRK*", Add: true, Count: 2})
	must(t, in.Close())
	expect(client.Notification{Client: leaves.ID(), Topic: "BRK*", Pattern: true})

	must(t, w.server.Close())
	must(t, leaves.Close())
	w.start()
	expect(client.Notification{Client: stays.ID(), Topic: "BRK*", Add: true, Count: 2})
	expect(client.Notification{Client: leaves.ID(), Topic: "BRK*", Count: 1})
	must(t, stays.Close())
	expect(client.Notification{Client: stays.ID(), Topic: "BRK*"})
}

func TestALapCountsLostSendsAndNeverGoesBackToAnOlderImage(t *testing.T) {
	w := newWorld(t)
	p := w.publisher()
	in := w.subscribe("T*")
	send := func(topic string, kind client.Kind) {
		must(t, p.topic(topic).Send(w.ctx, w.bus.ID(), kind, []byte("new")))
	}
	p.put(client.Image, "Tkept", "old")
	p.put(client.Image, "Tlost", "old")
	send("Tkept", client.Image)
	in.take(4)
	must(t, p.topic("Tkept").SetStatus(client.Live, 0))
	send("Tlost", client.Image)
	send("Tlost", client.Event)
	p.lap()
	in.expect("gap 202", "Tlost is no-image", "synced")
}

func TestASendLostForLackOfRoomIsCountedAlsoIfItsMarkerIsLapped(t *testing.T) {
	w := newWorld(t)
	p := w.publisher()
	in := w.subscribe("X", client.Observer())
	p.put(client.Image, "X", "old")
	in.take(3)
	for range 64 {
		must(t, p.topic("X").Send(w.ctx, w.bus.ID(), client.Event, make([]byte, 1<<20-256)))
	}
	must(t, p.topic("X").Send(w.ctx, w.bus.ID(), client.Image, []byte("new")))
	p.lap()
	in.expect("gap 1", "gap 264", "X is no-image", "synced")
}

func TestSendsThatFailedHideNoLossAndSpoilNothing(t *testing.T) {
	w := newWorld(t)
	p := w.publisher()
	in := w.subscribe("X")
	x := p.topic("X")
	p.put(client.Image, "X", "old")
	in.take(3)
	_, err := x.Claim(1)
	must(t, err)
	expectError(t, x.Send(w.ctx, w.bus.ID(), client.Image, nil), client.ErrInvalid, "claim")
	x.Abandon()
	p.lap()
	in.expect("gap 200", "synced")

	p.lap()
	for range 40 {
		expectError(t, x.Send(w.ctx, "nobody", client.Image, nil), client.ErrNoRecipient, "not connected")
	}
	must(t, x.Send(w.ctx, w.bus.ID(), client.Image, []byte("new")))
	in.expect("gap 201", "X is no-image", "synced")
}
