package client_test

import (
	"context"
	"errors"
	"math"
	"strings"
	"sync"
	"testing"

	"github.com/tickbus/tickbus/client"
)

func expectError(t *testing.T, got, want error, text string) {
	t.Helper()
	if !errors.Is(got, want) || !strings.Contains(got.Error(), text) {
		t.Errorf("got %v, want %q of class %q", got, text, want)
	}
}

func fill(topic *client.Topic) (messages int, err error) {
	for ; messages < 1000; messages++ {
		if err = topic.Event(make([]byte, 1000)); err != nil {
			break
		}
	}
	return messages, err
}

func TestBackPressureLosesNothing(t *testing.T) {
	w := newWorld(t)
	in, observer := w.subscribe("*"), w.subscribe("*", client.Observer())
	in.take(1)
	p := w.publisher(client.BackPressure())
	for range 5 {
		sent, err := fill(p.topic("A"))
		if !errors.Is(err, client.ErrBackPressure) {
			t.Fatalf("got %v", err)
		}
		if waiting := w.feedStatus().Publishers[0].WaitingFor; waiting == nil || waiting.Name != "test" {
			t.Errorf("status says it waits for %+v", waiting)
		}
		if got := in.take(sent); len(got) != sent {
			t.Fatalf("got %d of %d", len(got), sent)
		}
	}
	if got := observer.take(2); !strings.HasPrefix(got[1], "gap ") {
		t.Errorf("the observer got %q", got[:2])
	}
	must(t, in.Close()) // its session never runs again, and yet
	if _, err := fill(p.topic("A")); err != nil {
		t.Errorf("an ended subscription holds the publisher back: %v", err)
	}
}

func TestALosslessWaitEndsWithItsContextOrItsBus(t *testing.T) {
	w := newWorld(t)
	w.subscribeIn(w.connect("stuck").Session(), "*")
	observer := w.connect("observer")
	ctx, cancel := context.WithCancel(w.ctx)
	for _, c := range []struct {
		ctx  context.Context
		end  func()
		want error
	}{{ctx, cancel, context.Canceled}, {w.ctx, func() { _ = w.bus.Close() }, client.ErrClosed}} {
		p := w.publisher(client.Lossless(c.ctx))
		failed := make(chan error)
		go func() {
			_, err := fill(p.topic("A"))
			failed <- err
		}()
		w.until("it waits", func() bool {
			status, err := observer.Status(w.ctx, "F")
			return err == nil && status.Feeds[0].Publishers[0].WaitingFor != nil
		})
		c.end()
		expectError(t, <-failed, c.want, `feed "F"`)
		must(t, p.Close())
	}
}

func TestALockedLosslessPublisherServesManyGoroutines(t *testing.T) {
	w := newWorld(t)
	p := w.publisher(client.Locked(), client.Lossless(w.ctx))
	go func() {
		var writers sync.WaitGroup
		err := p.WaitSubscribers(w.ctx, 1)
		for _, name := range []string{"A", "B", "C"} {
			writers.Go(func() {
				topic := p.topic(name)
				for range 5000 {
					buf, err := topic.Claim(8)
					if err == nil {
						err = errors.Join(topic.Commit(client.Event, copy(buf, name)), topic.Event([]byte(name)))
					}
					if err != nil {
						t.Error(err)
					}
				}
			})
		}
		writers.Wait()
		if err := errors.Join(err, p.Close()); err != nil {
			t.Error(err)
		}
	}()
	s, count := w.bus.Session(client.UntilEnd()), uint64(0)
	_, err := s.Subscribe(w.ctx, "F", "*", func(m *client.Message) {
		if m.Kind == client.Event {
			if count++; m.Seq != count || string(m.Data) != m.Topic {
				t.Errorf("message %d is %s", count, describe(m))
			}
		}
	})
	must(t, err)
	if must(t, s.Run(w.ctx)); count != 30_000 {
		t.Errorf("got %d messages", count)
	}
}

func TestClaimsAndBatches(t *testing.T) {
	w := newWorld(t)
	p := w.publisher()
	in := w.subscribe("*")
	a := p.topic("A")
	buf, err := a.Claim(100)
	must(t, err)
	copy(buf, "abandoned")
	expectError(t, p.topic("B").Commit(client.Event, 1), client.ErrInvalid, "claim")
	a.Abandon()
	must(t, p.Begin())
	buf, err = a.Claim(100)
	must(t, err)
	must(t, a.Commit(client.Image, copy(buf, "in place")))
	must(t, p.Flush())
	must(t, p.Begin())
	must(t, a.Delta([]byte("batched")))
	in.expect("synced", "A image #1 in place")
	must(t, p.Close())
	in.expect("A delta #2 batched", "A is stale ended")
}

func TestBadInputIsRefusedByNameAndLosesNothing(t *testing.T) {
	w := newWorld(t)
	p := w.publisher(client.MaxMessage(1024), client.MaxTopics(2), client.MaxReaders(1), client.TableSize(4096))
	in := w.subscribe("*")
	a := p.topic("A")
	errorOf := func(_ any, err error) error { return err }
	handler := func(*client.Message) {}

	expectError(t, a.Image(make([]byte, 2048)), client.ErrLimit, `feed "F", topic "A": a message of 2 KiB is over the limit of 1 KiB; raise it with --max-message`)
	expectError(t, a.Publish(client.Gap, 0, nil), client.ErrInvalid, `kind "gap"`)
	expectError(t, a.SetStatus(client.Stale, 0), client.ErrInvalid, `status "stale"`)
	expectError(t, p.Gap(1<<63), client.ErrLimit, "gap")
	expectError(t, errorOf(p.Topic("")), client.ErrInvalid, "empty")
	expectError(t, errorOf(p.Topic("\xff")), client.ErrInvalid, "UTF-8")
	expectError(t, errorOf(p.Topic(strings.Repeat("x", 256))), client.ErrInvalid, "256 bytes is over the limit of 255")
	p.topic(strings.Repeat("x", 255))
	expectError(t, errorOf(p.Topic("third")), client.ErrLimit, "--max-topics")
	expectError(t, errorOf(w.bus.Publisher(w.ctx, "F", client.WithCodec(client.JSON))), client.ErrCodecMismatch, "uses codec raw, not json")
	expectError(t, errorOf(w.bus.Publisher(w.ctx, "F", client.RingSize(1<<20), client.MaxMessage(1<<20))), client.ErrInvalid, "--ring-size")
	expectError(t, errorOf(w.bus.Publisher(w.ctx, "F", client.MaxReaders(-1))), client.ErrInvalid, "reader count -1")
	expectError(t, errorOf(w.bus.Session().Subscribe(w.ctx, "F", "*", handler)), client.ErrLimit, "--max-readers")
	expectError(t, errorOf(in.session.Subscribe(w.ctx, "F", "*", handler)), client.ErrDuplicateSubscription, `"*"`)
	expectError(t, errorOf(in.session.Subscribe(w.ctx, "", "*", handler)), client.ErrInvalid, "feed name is empty")
	expectError(t, errorOf(client.Connect(w.ctx, "/"+strings.Repeat("x", 200))), client.ErrInvalid, "limit of 107")

	must(t, a.Image([]byte("fine")))
	in.expect("synced", "A image #1 fine")
	must(t, p.Close())
	expectError(t, a.Image(nil), client.ErrClosed, "publisher is closed")
	expectError(t, errorOf(a.Claim(1)), client.ErrClosed, "publisher is closed")
}

func TestASessionWithNoSlotIsToldAndGoesOn(t *testing.T) {
	w := newWorld(t)
	w.subscribe("*")
	second := w.subscribe("*")
	second.take(1)
	w.publisher(client.MaxReaders(1))
	expectError(t, second.session.Run(w.ctx), client.ErrLimit, "--max-readers")
	w.publisher().put(client.Event, "A", "heard")
	second.expect("A event #1 heard")
}

func TestPublishingAndReceivingAllocateNothing(t *testing.T) {
	w := newWorld(t)
	p := w.publisher(client.BackPressure())
	s, received := w.bus.Session(), 0
	_, err := s.Subscribe(w.ctx, "F", "*", func(*client.Message) { received++ })
	must(t, err)
	a, body := p.topic("A"), make([]byte, 64)
	run := func() {
		for range 500 { // several segments
			buf, err := a.Claim(64)
			if err != nil || a.Commit(client.Image, len(buf)) != nil || a.Delta(body) != nil || a.Event(body) != nil {
				t.Fatal("publishing failed")
			}
			drain(t, s)
		}
	}
	// The count is the whole process's, with its distributor's timers and the cleanups of earlier tests' lanes.
	allocs := math.Inf(1)
	for range 5 {
		allocs = min(allocs, testing.AllocsPerRun(20, run))
	}
	if allocs != 0 || received != 1+5*21*1500 {
		t.Errorf("%v allocations a run, with %d messages received", allocs, received)
	}
}

func TestASourceThatWasRefusedJoinsOnceASlotIsFree(t *testing.T) {
	w := newWorld(t)
	holder, waiter := w.subscribe("*"), w.subscribe("*")
	waiter.take(1)
	w.publisher(client.MaxReaders(1)).put(client.Image, "A", "price")
	expectError(t, waiter.session.Run(w.ctx), client.ErrLimit, "--max-readers")
	_, err := waiter.session.Subscribe(w.ctx, "F", "A", func(*client.Message) {})
	expectError(t, err, client.ErrLimit, "--max-readers")
	must(t, holder.Close()) // its session has never run
	waiter.expect("gap 1", "A image #1 price (snapshot)", "synced")
}

func TestCloseEndsAnotherGoroutinesLosslessWait(t *testing.T) {
	w := newWorld(t)
	w.subscribe("*")
	p := w.publisher(client.Locked(), client.Lossless(w.ctx))
	failed := make(chan error)
	go func() {
		_, err := fill(p.topic("A"))
		failed <- err
	}()
	w.until("it waits", func() bool { return w.feedStatus().Publishers[0].WaitingFor != nil })
	must(t, p.Close())
	expectError(t, <-failed, client.ErrClosed, "closed")
}

func TestABatchThatClosingTheBusCutOffIsReported(t *testing.T) {
	w := newWorld(t)
	p := w.publisher()
	must(t, p.Begin())
	p.put(client.Event, "A", "held")
	must(t, w.bus.Close())
	expectError(t, p.Close(), client.ErrClosed, "batch was not published")
}

func TestGapsCannotTakeSeqRoundToZero(t *testing.T) {
	p := newWorld(t).publisher()
	for range 1 << 14 {
		if err := p.Gap(1 << 48); err != nil {
			t.Fatal(err)
		}
	}
	expectError(t, p.Gap(1), client.ErrLimit, "gaps would add up")
}
