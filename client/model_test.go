package client_test

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"

	"github.com/tickbus/tickbus/client"
)

// A chain is a topic's state in these tests: the seq of its last change. Each
// body holds that seq and the one before it on its topic, so a subscriber can
// tell at once if a delta is missing, repeated or torn.
func link(seq, previous uint64, size int) []byte {
	body := binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, seq), previous)
	for len(body) < size {
		body = append(body, byte(seq))
	}
	return body
}

type chainWriter struct {
	source
	seq    uint64
	chains map[string]uint64
}

func (c *chainWriter) publish(topic string, kind client.Kind, size int) {
	if c.seq++; kind == client.Delta && c.chains[topic] == 0 {
		kind = client.Image
	}
	must(c.t, c.topic(topic).Publish(kind, int64(c.seq), link(c.seq, c.chains[topic], size)))
	if kind != client.Event {
		c.chains[topic] = c.seq
	}
}

type chainReader struct {
	*client.Subscription
	prefix    string
	chains    map[string]uint64
	synced    bool
	lastLive  uint64
	gaps      int
	snapshots int
	err       error
}

func (c *chainReader) handle(m *client.Message) {
	fail := func(why string) {
		if c.err == nil {
			c.err = fmt.Errorf("%s: %s %v #%d, with its chain at %d", why, m.Topic, m.Kind, m.Seq, c.chains[m.Topic])
		}
	}
	switch m.Kind {
	case client.Gap:
		c.synced, c.gaps = false, c.gaps+1
	case client.Synced:
		c.synced = true
	case client.StatusChange:
		if m.Status == client.Deleted {
			delete(c.chains, m.Topic)
		} else if m.Status != client.Stale {
			fail("status " + m.Status.String())
		}
	default:
		previous := binary.LittleEndian.Uint64(m.Data[8:])
		switch {
		case string(m.Data) != string(link(m.Seq, previous, len(m.Data))) || m.Time != int64(m.Seq):
			fail("torn")
		case !strings.HasPrefix(m.Topic, c.prefix):
			fail("not subscribed")
		case m.Snapshot && c.synced:
			fail("a snapshot outside a join")
		case !m.Snapshot && m.Seq <= c.lastLive:
			fail("out of order")
		case m.Kind == client.Delta && previous != c.chains[m.Topic]:
			fail("a delta that does not follow")
		case m.Kind == client.Image && !m.Snapshot && previous != c.chains[m.Topic]:
			fail("a live image after a silent loss")
		}
		if m.Snapshot {
			c.snapshots++
		} else {
			c.lastLive = m.Seq
		}
		if m.Kind != client.Event {
			c.chains[m.Topic] = m.Seq
		}
	}
}

func (w *world) followChains(s *client.Session, prefix string) (*chainReader, error) {
	c := &chainReader{prefix: prefix, chains: map[string]uint64{}}
	var err error
	c.Subscription, err = s.Subscribe(w.ctx, "F", prefix+"*", c.handle)
	return c, err
}

func (c *chainReader) mustEqual(t tester, want map[string]uint64) {
	t.Helper()
	must(t, c.err)
	count := 0
	for topic, seq := range want {
		if strings.HasPrefix(topic, c.prefix) {
			if count++; c.chains[topic] != seq {
				t.Fatalf("%s ends at %d, want %d", topic, c.chains[topic], seq)
			}
		}
	}
	if count != len(c.chains) || !c.synced {
		t.Fatalf("%d topics, synced %v; want %d and true", len(c.chains), c.synced, count)
	}
}

// One goroutine interleaves publishing, polling, subscribing and unsubscribing,
// over more topics than one poll walks.
func TestSubscribersEndWithThePublishersStateHoweverTheyAreScheduled(t *testing.T) {
	gaps := 0
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t)
		pub := &chainWriter{source: w.publisher(), chains: map[string]uint64{}}
		s := w.bus.Session()
		readers := map[string]*chainReader{}
		t.Repeat(map[string]func(*rapid.T){
			"publish": func(t *rapid.T) {
				rng := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
				topics := rapid.SampledFrom([]int{2, 20, 700, 5000}).Draw(t, "topics")
				for range rapid.SampledFrom([]int{1, 5, 50, 800}).Draw(t, "count") {
					topic := fmt.Sprint(rng.IntN(topics))
					if pub.publish(topic, client.Image+client.Kind(rng.IntN(3)), rng.IntN(100)); rng.IntN(40) == 0 {
						must(t, pub.topic(topic).Delete())
						delete(pub.chains, topic)
					}
				}
			},
			"poll": func(t *rapid.T) {
				for range rapid.IntRange(1, 4).Draw(t, "polls") {
					_, err := s.Poll()
					must(t, err)
				}
			},
			"toggle": func(t *rapid.T) {
				prefix := rapid.SampledFrom([]string{"", "1", "12", "0"}).Draw(t, "prefix")
				if r := readers[prefix]; r != nil {
					must(t, r.err)
					must(t, r.Close())
					delete(readers, prefix)
					return
				}
				r, err := w.followChains(s, prefix)
				must(t, err)
				readers[prefix] = r
			},
		})
		drain(t, s)
		for _, r := range readers {
			r.mustEqual(t, pub.chains)
			gaps += r.gaps
		}
	})
	if gaps == 0 {
		t.Error("no run lapped a reader")
	}
}

func TestJoinsAndHealsAreExactAtFullRate(t *testing.T) {
	for _, topics := range []int{1, 3000} {
		w := newWorld(t)
		pub := &chainWriter{source: w.publisher(), chains: map[string]uint64{}}
		var readers []*chainReader
		var running sync.WaitGroup
		var joined atomic.Bool
		published := make(chan struct{})
		go func() {
			defer close(published)
			rng := rand.New(rand.NewPCG(uint64(topics), 0))
			for !joined.Load() || pub.seq < 200_000 {
				pub.publish(fmt.Sprint(rng.IntN(topics)), client.Image+client.Kind(rng.IntN(3)), rng.IntN(300))
			}
		}()
		for _, wait := range []client.Wait{client.Adaptive, client.Yield, client.Sleep} {
			s := w.bus.Session(client.UntilEnd(), client.WithWait(wait))
			running.Go(func() {
				if err := s.Run(w.ctx); err != nil {
					t.Error(err)
				}
			})
			for _, prefix := range []string{"", "0", "1", "2"} {
				r, err := w.followChains(s, prefix)
				must(t, err)
				readers = append(readers, r)
			}
		}
		joined.Store(true)
		<-published
		must(t, pub.Close())
		running.Wait()
		for _, r := range readers {
			r.mustEqual(t, pub.chains)
		}
	}
}
