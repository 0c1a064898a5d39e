//go:build linux

package feedbus_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/tickbus/tickbus/client"
	"github.com/tickbus/tickbus/client/market"
	"github.com/tickbus/tickbus/distributor"
	"github.com/tickbus/tickbus/internal/wire"
)

func TestAFeedbusProviderServesNativeSubscribers(t *testing.T) {
	w := newWorld(t)
	id := w.bus.ID()
	id = strings.Join([]string{id[:8], id[8:12], id[12:16], id[16:20], id[20:]}, "-")
	first, second := w.subscribe("A"), w.subscribe("A")
	w.subscribe("Z*")
	first.gets("A pending")
	second.gets("A pending")
	provider := w.dial().write(notify(yes)).gets(forwarded(id, "A", yes))
	provider.do(sent(id, image("A", "1")), delta("A", "2"))
	first.gets("A sent image 1", "A delta 2")
	second.gets("A sent image 1", "A delta 2")

	w.ok(second.Close()) // the client still wants A, so nothing is forwarded
	other := w.subscribe("B")
	provider.gets(forwarded(id, "B", yes))
	w.ok(other.Close())
	provider.gets(forwarded(id, "B", no)).leave()
	first.gets("A stale")
}

func TestAStoppedTopicsImageIsNotGivenToTheNextSubscriber(t *testing.T) {
	w := newWorld(t)
	provider, first := w.dial().do(notify(yes)), w.dial().do(subscribe("A", yes))
	provider.gets(forwarded(first.id, "A", yes)).write(image("A", "old"))
	first.gets(image("A", "old")).leave()
	provider.gets(forwarded(first.id, "A", no))
	w.untilStatus("A", client.Pending)
	next := w.dial().do(subscribe("A", yes))
	provider.gets(forwarded(next.id, "A", yes)).write(image("A", "new"))
	next.gets(image("A", "new"))
}

func TestANativeProviderServesFeedbusSubscribers(t *testing.T) {
	w, stopped := newWorld(t), make(chan string, 2)
	provider, err := w.bus.Provide(w.ctx, "F", client.Supplier{
		Image: func(topic string) ([]byte, error) {
			if topic != "A" {
				return nil, client.ErrNotFound
			}
			return []byte("1"), nil
		},
		Stop: func(topic string) { stopped <- topic },
	})
	w.ok(err)
	go func() { _ = provider.Run(w.ctx) }()
	p := w.dial().write(subscribe("A", yes), subscribe("A", yes), subscribe("A", no)).gets(image("A", "1")).do()
	w.ok(provider.Delta("A", func() []byte { return []byte("2") }))
	p.gets(delta("A", "2")).write(subscribe("unknown", yes)).gets(stale("unknown")).write(subscribe("A", no))
	if topic := <-stopped; topic != "A" {
		t.Errorf("%s was stopped", topic)
	}
}

func TestNativeSendsReachAFeedbusClient(t *testing.T) {
	w := newWorld(t)
	pub, p := w.source(), w.dial().do(subscribe("A", yes), subscribe("B", yes))
	id := strings.ReplaceAll(p.id, "-", "")
	w.ok(w.bus.Send(w.ctx, id, "F", "B", client.Event, []byte("hello")))
	p.gets(sent(p.id, delta("B", "hello")))
	w.ok(pub.topic("A").Send(w.ctx, id, client.Image, []byte("1")))
	pub.delta("A", "2")
	w.ok(pub.Close())
	p.gets(sent(p.id, image("A", "1")), delta("A", "2"), stale("A"))
}

func TestClientsShowWithTheirTransport(t *testing.T) {
	w := newWorld(t, func(c *distributor.Config) { c.HTTP = "127.0.0.1:0" })
	pub, watcher := w.dial().do(image("A", "1")), w.dial().write(monitor(yes)).gets(image("A", "1")).do()
	status, err := w.bus.Status(w.ctx, "F")
	w.ok(err)
	for p, info := range map[*peer]client.ClientInfo{pub: status.Feeds[0].Publishers[0].ClientInfo, watcher: status.Feeds[0].Subscribers[0].ClientInfo} {
		if info.Transport != "feedbus" || info.Address != p.LocalAddr().String() || info.Client != strings.ReplaceAll(p.id, "-", "") {
			t.Errorf("the client %s shows as %+v", p.id, info)
		}
	}
	for path, want := range map[string]string{"/metrics": `tickbus_transport_clients{transport="feedbus"} 2`, "/api/v1/status": `"transport":"feedbus"`} {
		reply, err := http.Get(w.server.HTTPAddr() + path)
		w.ok(err)
		text, err := io.ReadAll(reply.Body)
		w.ok(err)
		if w.ok(reply.Body.Close()); !strings.Contains(string(text), want) {
			t.Errorf("%s lacks %s:\n%s", path, want, text)
		}
	}
}

func TestAnImageThatCrossesTheLastRemoveIsWithdrawn(t *testing.T) {
	w := newWorld(t)
	provider, watcher := w.dial().do(notify(yes)), w.dial().do(monitor(yes))
	p := w.dial().do(subscribe("A", yes), subscribe("A", no))
	provider.gets(forwarded(p.id, "A", yes), forwarded(p.id, "A", no)).do(image("A", "old"), delta("A", "older"), image("unasked", "1"))
	watcher.gets(image("A", "old"), stale("A"), stale("A"), image("unasked", "1"))
	p.do(subscribe("A", yes))
	provider.gets(forwarded(p.id, "A", yes)).write(image("A", "new"), delta("A", "1"))
	p.gets(image("A", "new"), delta("A", "1"))
}

func TestASendWithNoSourceNeverStandsInForAPublisher(t *testing.T) {
	w := newWorld(t)
	pub, p := w.source(), w.dial().do(subscribe("A", yes), subscribe("B", yes))
	id := strings.ReplaceAll(p.id, "-", "")
	w.ok(w.bus.Send(w.ctx, id, "F", "A", client.Image, []byte("old")))
	w.ok(w.bus.Send(w.ctx, id, "F", "B", client.Event, []byte("hello")))
	p.gets(sent(p.id, image("A", "old")), sent(p.id, delta("B", "hello")))
	pub.image("A", "new")
	pub.delta("B", "1")
	w.ok(pub.Close())
	p.gets(image("A", "new"), delta("B", "1")).getsInAnyOrder(stale("A"), stale("B"))
}

func TestASendDroppedForACongestedClientLeavesTheTopicWithNoImage(t *testing.T) {
	w := newWorld(t)
	deaf, _, err := wire.Endpoint{Scheme: "unix", Target: w.config.Socket}.Greet(w.ctx, wire.Hello{Name: "deaf", Secret: []byte(strings.Repeat("s", 32))}, nil)
	w.ok(err)
	defer deaf.Close()
	provider := w.dial().do(notify(yes))
	deaf.Post(wire.Frame{ID: 2, Body: &wire.Watch{Watch: 1, Feed: "F"}})
	deaf.Post(wire.Frame{ID: 3, Body: &wire.Subscribe{Watch: 1, Subscription: 1, Patterns: []string{"A"}}})
	id := provider.read()[3:39]
	provider.do(image("A", "1"))
	n, p := w.subscribe("*"), w.dial().write(monitor(yes)).gets(image("A", "1"))
	n.gets("A image 1")
	w.until("a send to be dropped", func() bool {
		provider.do(sent(id, delta("A", strings.Repeat("x", 1<<20))))
		return strings.Contains(w.log.String(), "dropped a feedbus client's send")
	})
	w.untilStatus("A", client.NoImage)
	provider.write(delta("A", "applies to nothing"), image("A", "2"))
	n.gets("A no-image", "A delta applies to nothing", "A image 2")
	p.gets(stale("A"), image("A", "2"))
}

func TestAMarketFeedGivesTheSameBookToEarlyLateAndRestoredClients(t *testing.T) {
	w := newWorld(t)
	pub, early := w.source(client.WithCodec(client.Market)), w.dial().do(subscribe("A", yes))
	var want market.Book
	for i := range int64(100) { // enough for the listener to fold its copy
		encode, apply, kind := market.AppendDelta, want.ApplyDelta, client.Delta
		if i == 0 {
			encode, apply, kind = market.AppendImage, want.ApplyImage, client.Image
		}
		body, err := encode(nil, []market.Level{{Price: market.New(100+i%7, 0), Size: market.New(1+i, 0)}}, nil, market.NoPhase)
		w.ok(err)
		w.ok(apply(body))
		w.ok(pub.topic("A").Publish(kind, i, body))
	}
	trade, err := market.AppendTrade(nil, market.Trade{Price: market.New(101, 0), Size: market.New(1, 0)})
	w.ok(err)
	holdsTheBook := func(p *peer) {
		var book market.Book
		for message := p.read(); message != delta("A", string(trade)); message = p.read() {
			if body := []byte(message[len(stale("A")):]); message == image("A", string(body)) {
				w.ok(book.ApplyImage(body))
			} else {
				w.ok(book.ApplyDelta(body))
			}
		}
		if got, want := book.AppendImage(nil), want.AppendImage(nil); string(got) != string(want) {
			t.Errorf("the book is %x, want %x", got, want)
		}
	}
	late := w.dial().write(subscribe("A", yes))
	_, err = late.in.Peek(1)
	w.ok(err)
	pub.event("A", string(trade))
	w.ok(pub.topic("A").SetStatus(client.Stale, client.Silent))
	w.ok(pub.topic("A").SetStatus(client.Live, 0))
	pub.event("A", string(trade))
	for _, p := range []*peer{early, late} {
		holdsTheBook(p)
		holdsTheBook(p.gets(stale("A")))
	}
}

func TestPastTheStoppedTopicsRememberedEveryUnwantedImageIsWithdrawn(t *testing.T) {
	w := newWorld(t)
	provider, p, watcher := w.dial().do(notify(yes)), w.dial().do(subscribe("wanted", yes)), w.dial().do(monitor(yes))
	provider.read()
	for batch := range 5 {
		topics := make([]string, 1000)
		for i := range topics {
			topics[i] = fmt.Sprint(batch*len(topics) + i)
		}
		many, err := w.bus.Session().Subscribe(w.ctx, "F", topics[0], func(*client.Message) {}, client.Also(topics[1:]...))
		w.ok(err)
		w.ok(many.Close())
		for range 2 * len(topics) {
			provider.read()
		}
	}
	provider.write(image("wanted", "1"), image("0", "1"), image("unasked", "1"))
	watcher.gets(image("wanted", "1"), image("0", "1"), stale("0"), image("unasked", "1"), stale("unasked"))
	p.gets(image("wanted", "1"))
}
