package queues

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/tickbus/tickbus/distributor/internal/jet"
	"github.com/tickbus/tickbus/internal/message"
	"github.com/tickbus/tickbus/internal/testnats"
	"github.com/tickbus/tickbus/internal/wire"
)

func start(t *testing.T, config jet.Config) *Service {
	config.Log = slog.New(slog.DiscardHandler)
	j := jet.New(config)
	s := New(j, config.Log)
	t.Cleanup(func() { s.Close(); j.Close() })
	return s
}

func embedded(t *testing.T, dir string) *Service { return start(t, jet.Config{DataDir: dir}) }

func try[Reply wire.Body](t *testing.T, c *Client, request wire.QueueRequest) (Reply, error) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	return Ask[Reply](ctx, c, request)
}

func must[Reply wire.Body](t *testing.T, c *Client, request wire.QueueRequest) Reply {
	t.Helper()
	reply, err := try[Reply](t, c, request)
	if err != nil {
		t.Fatalf("%s: %v", wire.Name(request), err)
	}
	return reply
}

func declare(t *testing.T, c *Client) {
	must[*wire.OK](t, c, &wire.DeclareQueue{Queue: "q"})
	must[*wire.OK](t, c, &wire.DeclareGroup{Queue: "q"})
}

func TestPipelinedMessagesAreStoredInOrderThoughTheirClientCloses(t *testing.T) {
	t.Parallel()
	s := embedded(t, t.TempDir())
	c, producer := s.Open(wire.ClientInfo{}, nil, nil), s.Open(wire.ClientInfo{}, nil, nil)
	declare(t, c)
	for i := range 200 {
		producer.Do(&wire.Produce{Queue: "q", Messages: []wire.QueueMessage{{Body: []byte{byte(i)}}}}, func(wire.Body) {})
	}
	producer.Close()
	for i := range 200 {
		e := must[*wire.Taken](t, c, &wire.Take{Queue: "q", Wait: -1}).Entries[0]
		if e.Body[0] != byte(i) {
			t.Fatalf("message %d is at offset %d", e.Body[0], e.Offset)
		}
		if i < 150 {
			must[*wire.OK](t, c, &wire.Settle{Verdict: wire.Commit, Tickets: []uint64{e.Ticket}})
		}
	}
	must[*wire.OK](t, c, &wire.DeclareGroup{Queue: "q", Group: "slow"})
	must[*wire.OK](t, c, &wire.DeclareGroup{Queue: "q", Group: "new", Start: wire.StartFurthest})
	if e := must[*wire.Taken](t, c, &wire.Take{Queue: "q", Group: "new", Wait: -1}).Entries[0]; e.Offset != 151 {
		t.Errorf("the furthest position was %d, want 151", e.Offset)
	}
}

func TestAClientsWaitingRequestsAreBounded(t *testing.T) {
	t.Parallel()
	s := embedded(t, t.TempDir())
	for limit, body := range map[int][]byte{MaxRequests: nil, MaxRequestBytes>>20 - 1: make([]byte, 1<<20)} {
		c := s.Open(wire.ClientInfo{}, nil, nil)
		s.starting.Lock() // so that nothing is answered
		answers := make(chan wire.Body, limit+1)
		for range limit + 1 {
			c.Do(&wire.Produce{Queue: "missing", Messages: []wire.QueueMessage{{Body: body}}}, func(reply wire.Body) { answers <- reply })
		}
		refused := len(answers)
		s.starting.Unlock()
		if _, err := wire.ReplyAs[*wire.Produced](<-answers); refused != 1 || !errors.Is(err, message.ErrLimit) {
			t.Fatalf("%d of %d were refused at once, with %v", refused, limit+1, err)
		}
		for range limit {
			<-answers
		}
		declare(t, c)
	}
}

func TestTwoDistributorsShareAClustersQueues(t *testing.T) {
	t.Parallel()
	cluster, pushed := testnats.Start(t), make(chan *wire.Routed, 1)
	here := start(t, jet.Config{URL: cluster.ServerURL(0)}).Open(wire.ClientInfo{}, nil, func(r *wire.Routed) { pushed <- r })
	there := start(t, jet.Config{URL: cluster.ServerURL(1)}).Open(wire.ClientInfo{}, nil, nil)
	declare(t, here)
	declare(t, there)
	must[*wire.Produced](t, here, &wire.Produce{Queue: "q", Messages: []wire.QueueMessage{{ID: "a"}, {ID: "b"}}})
	e := must[*wire.Taken](t, there, &wire.Take{Queue: "q", Wait: -1}).Entries[0]
	must[*wire.OK](t, there, &wire.Respond{To: e.Sender, Reply: wire.Routed{Status: 201, QueueMessage: wire.QueueMessage{ID: e.ID}}})
	must[*wire.OK](t, there, &wire.Settle{Verdict: wire.Commit, Tickets: []uint64{e.Ticket}})
	select {
	case r := <-pushed:
		if r.Status != 201 || r.ID != "a" {
			t.Errorf("got the reply %+v", r)
		}
	case <-time.After(time.Minute):
		t.Fatal("the reply was not routed")
	}
	if found := must[*wire.Found](t, there, &wire.Lookup{Queue: "q", ID: "b"}); len(found.Entries) != 1 || found.Entries[0].Offset != 2 {
		t.Errorf("found %+v", found)
	}
	for range 6 { // more than one pull may carry
		must[*wire.Produced](t, here, &wire.Produce{Queue: "q", Messages: []wire.QueueMessage{{Body: make([]byte, 1<<20)}}})
	}
	for offset := uint64(2); offset <= 8; {
		for _, e := range must[*wire.Taken](t, there, &wire.Take{Queue: "q", Max: 10, Wait: -1}).Entries {
			if offset++; e.Offset != offset-1 {
				t.Fatalf("got offset %d, want %d", e.Offset, offset-1)
			}
		}
	}
	must[*wire.OK](t, there, &wire.PauseQueue{Queue: "q", Paused: true})
	if _, err := try[*wire.Produced](t, here, &wire.Produce{Queue: "q", Messages: []wire.QueueMessage{{}}}); !errors.Is(err, wire.ErrPaused) {
		t.Errorf("producing to a paused queue gave %v", err)
	}
	all, err := here.service.query(t.Context(), "q", nil)
	if err != nil || all[0].Replicas != 3 || all[0].Groups[0].Position != 2 {
		t.Errorf("got %+v, %v", all, err)
	}
}
