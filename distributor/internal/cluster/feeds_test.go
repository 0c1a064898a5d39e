package cluster_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tickbus/tickbus/client"
	"github.com/tickbus/tickbus/internal/testnats"
	"github.com/tickbus/tickbus/internal/testproxy"
	"github.com/tickbus/tickbus/internal/wire"
)

func TestCluster(t *testing.T) {
	t.Parallel()
	servers := testnats.Start(t)
	a, b := newNode(t, "a", servers.ServerURL(0)), newNode(t, "b", servers.ServerURL(1))
	for name, test := range map[string]func(*testing.T, *testnats.Cluster, *node, *node){
		"both ways with no echo":        bothWays,
		"a new node has what is stored": newcomer,
		"a publisher changes node":      moving,
		"declarations":                  declarations,
		"clients choose":                choosing,
	} {
		t.Run(name, func(t *testing.T) { test(t, servers, a, b) })
	}
}

func bothWays(t *testing.T, _ *testnats.Cluster, a, b *node) {
	const feed = "zürich .*>"
	replicate(feed, 3, a, b)
	subscribers := []*subscriber{subscribe(t, a.Bus, feed, true), subscribe(t, b.Bus, feed, true)}
	pa, pb := newPublisher(t, a.Bus, feed, "a"), newPublisher(t, b.Bus, feed, "b")
	pa.tick(3000)
	pb.tick(2000)
	must(0, must(pa.Topic("a7")).Delete())
	delete(pa.images, "a7")
	must(0, pb.Close())
	for _, s := range append(subscribers, subscribe(t, b.Bus, feed, false)) {
		await(t, pa.as("live")+"\n"+pb.as("stale ended"), s.String)
	}
	for _, s := range subscribers {
		s.awaitAll(t, pa)
		s.awaitAll(t, pb)
	}
}

func newcomer(t *testing.T, servers *testnats.Cluster, _, b *node) {
	origin := newNode(t, "origin", servers.URL())
	replicate("stored", 2, origin, b)
	early := subscribe(t, b.Bus, "stored", true)
	ended, live := newPublisher(t, origin.Bus, "stored", "e"), newPublisher(t, origin.Bus, "stored", "l")
	ended.tick(500)
	must(0, ended.Close())
	// Each of these takes several pieces, and together they cause checkpoints.
	large := must(live.Topic("large"))
	for i := range 24 {
		live.tick(100)
		must(0, large.Event(fmt.Appendf(nil, `"%0600000d"`, i)))
		live.count++
		early.awaitAll(t, live)
	}
	nc := must(nats.Connect(servers.URL()))
	defer nc.Close()
	await(t, "2 trimmed", func() string {
		trimmed := 0
		for info := range must(jetstream.New(nc)).ListStreams(t.Context()).Info() {
			if info.Config.Metadata["tickbus.name"] == "stored" && info.State.FirstSeq > 1 && info.Config.Replicas == 3 {
				trimmed++
			}
		}
		return fmt.Sprint(trimmed, " trimmed")
	})

	first := newNode(t, "first", servers.URL())
	s := subscribe(t, first.Bus, "stored", false)
	await(t, ended.as("stale ended")+"\n"+live.as("live"), s.String)
	live.tick(100)
	await(t, ended.as("stale ended")+"\n"+live.as("live"), s.String)
	must(0, origin.server.Close())
	gone := ended.as("stale ended") + "\n" + live.as("stale disconnected")
	await(t, gone, s.String)
	await(t, gone, subscribe(t, newNode(t, "second", servers.URL()).Bus, "stored", false).String)
}

func moving(t *testing.T, _ *testnats.Cluster, a, b *node) {
	replicate("moving", 1, a, b)
	sa, sb := subscribe(t, a.Bus, "moving", true), subscribe(t, b.Bus, "moving", true)
	line := testproxy.New(t, a.server.TCPAddr())
	bus := must(client.Connect(t.Context(), line.Addr()+","+b.server.TCPAddr(), client.NoSharedMemory(), quiet))
	defer func() { must(0, bus.Close()) }()
	p := newPublisher(t, bus, "moving", "m")
	p.tick(300)
	sb.awaitAll(t, p)
	line.Refuse(true)
	line.Cut()
	p.tick(300)
	await(t, p.as("live"), sa.String)
	p.tick(300)
	for _, s := range []*subscriber{sa, sb} {
		await(t, p.as("live"), s.String)
		s.awaitAll(t, p)
	}
}

func declarations(t *testing.T, _ *testnats.Cluster, a, b *node) {
	replicate("brief", 1, a, b)
	s, p := subscribe(t, b.Bus, "brief", true), newPublisher(t, a.Bus, "brief", "")
	p.tick(50)
	await(t, p.as("live"), s.String)
	for request, want := range map[wire.Body]error{
		&wire.Replicate{Feed: "brief", Partitions: 2}: client.ErrInvalid,
		&wire.Replicate{Feed: "many", Partitions: 65}: client.ErrInvalid,
		&wire.Replicate{}:                client.ErrInvalid,
		&wire.Unreplicate{Feed: "never"}: wire.ErrNotFound,
	} {
		if _, err := a.ask(request); !errors.Is(err, want) {
			t.Errorf("%+v: got %v, want %v", request, err, want)
		}
	}
	must(b.ask(&wire.Unreplicate{Feed: "brief"}))
	await(t, p.as("stale disconnected"), s.String)
	p.tick(50)
	replicate("brief", 2, b)
	await(t, p.as("live"), s.String)
	s.awaitAll(t, p)
}

func choosing(t *testing.T, servers *testnats.Cluster, a, b *node) {
	c := newNode(t, "c", servers.URL())
	want := fmt.Sprintf(`{"name":"c","address":%q,"weight":100,"grey":false,"up":true}`, c.server.TCPAddr())
	await(t, want, func() string {
		reply := must(http.DefaultClient.Do(must(http.NewRequestWithContext(t.Context(), "GET", a.server.HTTPAddr()+"/api/v1/nodes", nil))))
		defer func() { _ = reply.Body.Close(); http.DefaultClient.CloseIdleConnections() }()
		if text := string(must(io.ReadAll(reply.Body))); !strings.Contains(text, want) {
			return text
		}
		return want
	})
	must(a.ask(&wire.SetNode{Node: "a", Grey: true, SetGrey: true}))
	must(a.ask(&wire.SetNode{Node: "b", Weight: 0, SetWeight: true}))
	var bus *client.Bus
	at := func() string { return must(bus.Status(t.Context(), "")).Name }
	for range 5 {
		if bus = connect(t, "any:"+a.server.TCPAddr()); at() != "c" {
			t.Fatalf("a client chose node %s", at())
		}
	}
	must(0, c.server.Close())
	await(t, "b", at)

	must(a.ask(&wire.SetNode{Node: "b", Grey: true, SetGrey: true}))
	await(t, "refused", func() string {
		bus, err := client.Connect(t.Context(), "any:"+b.server.TCPAddr(), quiet)
		if err == nil {
			return fmt.Sprint(bus.Close())
		}
		return strings.Replace(err.Error(), "every node that is up is greyed out", "refused", 1)
	})
}

func TestWithoutACluster(t *testing.T) {
	t.Parallel()
	n := newNode(t, "alone", "")
	if _, err := n.ask(&wire.GetCluster{}); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("asking for the cluster: %v", err)
	}
	if name := must(connect(t, "any:"+n.server.Addr()).Status(t.Context(), "")).Name; name != "alone" {
		t.Errorf("a client reached %q", name)
	}
}
