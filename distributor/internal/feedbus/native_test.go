//go:build linux

package feedbus_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/tickbus/tickbus/client"
	"github.com/tickbus/tickbus/distributor"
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
	w.until("the topic to be pending", func() bool {
		state, err := w.bus.Snapshot(w.ctx, "F", "A")
		return err == nil && state[0].Status == client.Pending
	})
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
