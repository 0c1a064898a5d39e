package client_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tickbus/tickbus/client"
	"github.com/tickbus/tickbus/shm"
)

func TestEveryWaitStrategyWakesForEveryMessage(t *testing.T) {
	for _, wait := range []client.Wait{client.Adaptive, client.Spin, client.Yield, client.Sleep} {
		w := newWorld(t)
		s, got := w.bus.Session(client.WithWait(wait), client.OnCPU(shm.CPUs()[0])), make(chan uint64, 1)
		_, err := s.Subscribe(w.ctx, "F", "*", func(m *client.Message) { got <- m.Seq })
		must(t, err)
		ctx, cancel := context.WithCancel(w.ctx)
		ended := make(chan error)
		go func() { ended <- s.Run(ctx) }()
		<-got // synced
		p := w.publisher()
		for seq := range uint64(100) {
			time.Sleep(time.Duration(seq%10) * 50 * time.Microsecond) // on both sides of the spin's end
			if p.put(client.Event, "A", ""); <-got != seq+1 {
				t.Fatalf("%v: wrong message", wait)
			}
		}
		if cancel(); !errors.Is(<-ended, context.Canceled) {
			t.Errorf("%v: Run did not return its context's error", wait)
		}
	}
}

func TestAHandlerMaySubscribeAndUnsubscribe(t *testing.T) {
	w := newWorld(t)
	p := w.publisher()
	s := w.bus.Session()
	var first *client.Subscription
	var second *inbox
	calls := 0
	first, err := s.Subscribe(w.ctx, "F", "A", func(m *client.Message) {
		if m.Kind == client.Image {
			calls++
			second = w.subscribeIn(s, "*")
			must(t, first.Close())
			p.put(client.Event, "A", "after")
			_, err := s.Poll()
			if err == nil || !strings.Contains(err.Error(), "already in progress") {
				t.Errorf("a nested Poll returned %v", err)
			}
		} else if calls > 0 {
			t.Errorf("got %s after Close", describe(m))
		}
	})
	must(t, err)
	p.put(client.Image, "A", "one")
	drain(t, s)
	second.expect("A image #1 one (snapshot)", "synced", "A event #2 after")
}

func TestNothingIsUnmappedUnderAHandler(t *testing.T) {
	w := newWorld(t)
	p := w.publisher()
	s, read := w.bus.Session(), ""
	_, err := s.Subscribe(w.ctx, "F", "*", func(m *client.Message) {
		if m.Kind == client.Event {
			must(t, errors.Join(p.Close(), s.Close(), w.bus.Close(), w.server.Close()))
			read = string(m.Data)
		}
	})
	must(t, err)
	p.put(client.Event, "A", "intact")
	p.put(client.Event, "A", "too late")
	if err := s.Run(w.ctx); !errors.Is(err, client.ErrClosed) || read != "intact" || mappedLanes(t) != 0 {
		t.Errorf("Run returned %v, having read %q, with %d lanes mapped", err, read, mappedLanes(t))
	}
}

func TestAHandlersPanicReleasesItsSlots(t *testing.T) {
	w := newWorld(t)
	p := w.publisher(client.BackPressure(), client.MaxReaders(1))
	s := w.bus.Session()
	_, err := s.Subscribe(w.ctx, "F", "*", func(*client.Message) { panic("oops") })
	must(t, err)
	func() {
		defer func() {
			if got := recover(); got != "oops" {
				t.Errorf("recovered %v", got)
			}
		}()
		_ = s.Run(w.ctx)
	}()
	_, err = fill(p.topic("A"))
	must(t, err)
	w.subscribe("B").expect("B is pending", "synced")
}

func mappedLanes(t *testing.T) int {
	maps, err := os.ReadFile("/proc/self/maps")
	must(t, err)
	return strings.Count(string(maps), "tickbus-lane")
}

func TestClosingLeavesNoDescriptorOrMapping(t *testing.T) {
	w := newWorld(t)
	descriptors := func() int {
		entries, err := os.ReadDir("/proc/self/fd")
		must(t, err)
		return len(entries)
	}
	before := descriptors()
	for i := range 50 {
		bus := w.connect(fmt.Sprint(i))
		in := w.subscribeIn(bus.Session(), "*")
		p, err := bus.Publisher(w.ctx, "F", client.RingSize(8192))
		if must(t, err); i%2 == 0 {
			in.take(1)
		}
		must(t, errors.Join(bus.Close(), p.Close()))
	}
	w.until("all is freed", func() bool { return descriptors() <= before && mappedLanes(t) == 0 })
}

func TestDataFlowsWithoutTheDistributorAndClientsComeBack(t *testing.T) {
	w := newWorld(t)
	p := w.publisher()
	other := w.connect("other")
	in := w.subscribeIn(other.Session(), "*")
	p.put(client.Image, "A", "before")
	in.expect("synced", "A image #1 before")

	must(t, w.server.Close())
	p.put(client.Delta, "A", "during")
	in.expect("A delta #2 during")
	short, cancel := context.WithTimeout(w.ctx, 50*time.Millisecond)
	defer cancel()
	_, err := w.bus.Status(short, "")
	expectError(t, err, context.DeadlineExceeded, "distributor")

	w.start()
	w.until("both have registered", func() bool { s := w.feedStatus(); return len(s.Publishers) == 1 && s.Publishers[0].Subscribers == 1 })
	must(t, p.topic("A").Send(w.ctx, other.ID(), client.Event, []byte("same id")))
	p.put(client.Delta, "A", "after")
	in.expect("A event #0 same id (sent)", "A delta #3 after")
	w.publisher().put(client.Image, "B", "new")
	in.expect("B image #1 new")
}

func TestAClientMayStartBeforeTheDistributor(t *testing.T) {
	w := newWorld(t)
	must(t, w.server.Close())
	short, cancel := context.WithTimeout(w.ctx, 20*time.Millisecond)
	defer cancel()
	_, err := client.Connect(short, w.socket, client.Logger(quiet))
	expectError(t, err, client.ErrNoDistributor, "tickbus serve")

	connected := make(chan error)
	go func() {
		bus, err := client.Connect(w.ctx, w.socket+"-absent,"+w.socket, client.Logger(quiet))
		if err == nil {
			err = bus.Close()
		}
		connected <- err
	}()
	w.start()
	must(t, <-connected)
}

func TestEachSubscriptionKnowsWhichPatternMatched(t *testing.T) {
	w := newWorld(t)
	p, s := w.publisher(), w.bus.Session()
	p.put(client.Image, "ES1", "old")
	var got []string
	note := func(m *client.Message) { got = append(got, fmt.Sprintf("%s:%s:%s", m.Pattern, m.Topic, m.Data)) }
	_, err := s.Subscribe(w.ctx, "F", "NQ*", note, client.Also("ES*", "*1"))
	must(t, err)
	drain(t, s)
	for _, topic := range []string{"ES1", "ES1", "NQ1", "CL1", "CL2"} {
		p.put(client.Image, topic, "x")
	}
	drain(t, s)
	_, err = s.Subscribe(w.ctx, "F", "CL1", note, client.WithoutData())
	must(t, err)
	drain(t, s)
	p.put(client.Image, "CL1", "y")
	drain(t, s)
	want := []string{"ES*:ES1:old", "NQ*::", "ES*:ES1:x", "ES*:ES1:x", "NQ*:NQ1:x", "*1:CL1:x", "CL1:CL1:", "CL1::", "*1:CL1:y", "CL1:CL1:"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestMessagesAreTheCallersToKeep(t *testing.T) {
	w := newWorld(t)
	p, s := w.publisher(), w.bus.Session()
	var kept *client.Message
	for m, err := range s.Messages(w.ctx, "F", "A") {
		if must(t, err); m.Kind == client.Synced {
			p.put(client.Image, "A", "mine")
			p.put(client.Image, "A", "never seen")
		} else if m.Kind == client.Image {
			kept = m
			break
		}
	}
	p.lap()
	must(t, p.Close())
	if got := describe(kept); got != "A image #1 mine" {
		t.Errorf("kept %q", got)
	}
	ctx, cancel := context.WithCancel(w.ctx)
	defer cancel()
	var last error
	for _, last = range s.Messages(ctx, "F", "A") { // leaving the loop freed the pattern
		cancel()
	}
	if !errors.Is(last, context.Canceled) {
		t.Errorf("the loop ended with %v", last)
	}
}

// Topic A has one subscription and B has two, so they reach the handler by different paths.
func TestASubscriptionBeingClosedSkipsNothingBeforeItsLastMessage(t *testing.T) {
	w := newWorld(t)
	for round := range 30 {
		s, started := w.bus.Session(client.UntilEnd()), make(chan struct{})
		_, err := s.Subscribe(w.ctx, "F", "B", func(*client.Message) {})
		must(t, err)
		var last uint64
		sub, err := s.Subscribe(w.ctx, "F", "*", func(m *client.Message) {
			if m.Kind != client.Event {
				return
			}
			if m.Seq != last+1 {
				t.Errorf("#%d followed #%d", m.Seq, last)
			}
			if last = m.Seq; last == 1 {
				close(started)
			}
		})
		must(t, err)
		p := w.publisher(client.RingSize(1 << 20))
		for a, b, i := p.topic("A"), p.topic("B"), 0; i < 10_000; i++ {
			must(t, errors.Join(a.Event(nil), b.Event(nil)))
		}
		must(t, p.Close())
		ran := make(chan error)
		go func() { ran <- s.Run(w.ctx) }()
		<-started
		must(t, []func() error{sub.Close, s.Close}[round%2]())
		if err := <-ran; err != nil && !errors.Is(err, client.ErrClosed) || t.Failed() {
			t.Fatalf("Run returned %v", err)
		}
		must(t, s.Close())
	}
}
