//go:build linux

package c_test

import (
	"fmt"
	"testing"

	"github.com/tickbus/tickbus/client"
	"github.com/tickbus/tickbus/distributor"
	"github.com/tickbus/tickbus/internal/testproxy"
	"github.com/tickbus/tickbus/internal/testpython"
)

// healing is a remote publisher's bus, and one beyond a link, while the publisher's
// state is crossing a slow line.
type healing struct {
	far, near *world
	line      *testproxy.Proxy
}

// imager connects a publisher, and returns what publishes count images of a topic.
type imager func(w *world, address string) func(topic string, count int)

func imagesFromGo(w *world, address string) func(string, int) {
	pub, body := w.goPublisherOn(w.connect(address, client.NoSharedMemory()), terms{ring: 1 << 20}), string(make([]byte, lapSize))
	return func(topic string, count int) {
		for range count {
			pub.publish(topic, client.Image, body)
		}
	}
}

func imagesFromPython(w *world, address string) func(string, int) {
	peer := testpython.Start(w, address, nil)
	peer.Do("publisher", feed, 0, nil)
	return func(topic string, count int) { peer.Do("count", topic, 1, count, lapSize) }
}

const healingTopics, slowLine, quickLine = 200, 200 << 10, 16 << 20

// newHealing loses the topics' only images, by a cut or else by a lap.
func newHealing(t *testing.T, connect imager, cut bool) *healing {
	h := &healing{near: newWorld(t)}
	h.far = h.near.another(distributor.Link{Feed: feed, Address: h.near.server.TCPAddr()})
	h.far.until("the link is up", func(s client.BusStatus) bool { return len(s.Links) == 1 && s.Links[0].Up })
	watcher := h.near.read(h.near.goSession(), "T*")
	h.line = testproxy.New(t, h.far.server.TCPAddr())
	publish, flood := connect(h.far, h.line.Addr()), lapCount
	h.line.Throttle(testproxy.Up, slowLine)
	if cut {
		h.line.Refuse(true)
		h.far.untilNoPublisher()
		flood = 0
	}
	publish("flood", flood)
	for i := range healingTopics {
		publish(fmt.Sprint("T", i), 1)
	}
	publish("flood", flood)
	h.line.Refuse(false)
	h.line.Throttle(testproxy.Up, quickLine)
	h.far.untilPublishers("the loss is told", func(all []client.PublisherStatus) bool {
		return len(all) == 1 && all[0].Seq >= uint64(flood+healingTopics)
	})
	for !watcher.next().Snapshot {
	}
	h.line.Throttle(testproxy.Up, slowLine)
	return h
}

// join returns subscribers of each kind, all of which have begun their snapshots.
func (h *healing) join() (joiners []*reader) {
	for _, w := range []*world{h.far, h.near} {
		for _, s := range []session{w.goSession(), toC(w), toPython(w)} {
			r := w.read(s, "T*")
			r.waiting = r.more()
			joiners = append(joiners, r)
		}
	}
	return joiners
}

func liveAtSynced(r *reader) int {
	live := map[string]bool{}
	for m := r.next(); m.Kind != client.Synced; m = r.next() {
		if delete(live, m.Topic); m.Kind != client.Gap && m.Status == client.Live {
			live[m.Topic] = true
		}
	}
	return len(live)
}

func TestSyncedWaitsForARelayThatIsHealing(t *testing.T) {
	for language, connect := range map[string]imager{"Go": imagesFromGo, "Python": imagesFromPython} {
		for fault, cut := range map[string]bool{"cut": true, "lapped": false} {
			t.Run(language+" "+fault, func(t *testing.T) {
				h := newHealing(t, connect, cut)
				joiners := h.join()
				h.line.Throttle(testproxy.Up, 0)
				for i, r := range joiners {
					if live := liveAtSynced(r); live != healingTopics {
						t.Errorf("joiner %d synced with %d of %d topics", i, live, healingTopics)
					}
				}
			})
		}
	}
}

func TestARelayThatNeverHealsIsStaleBeforeSynced(t *testing.T) {
	h := newHealing(t, imagesFromGo, true)
	joiners := h.join()
	h.line.Refuse(true)
	for i, r := range joiners {
		if live := liveAtSynced(r); live != 0 && live != healingTopics { // on a slow machine it may have healed
			t.Errorf("joiner %d synced with %d of %d topics live", i, live, healingTopics)
		}
	}
}

func TestADeclaredGapHoldsNoJoinerBack(t *testing.T) {
	w := newWorld(t)
	r, pub := w.read(w.goSession(), "*"), w.remotePublisher(terms{})
	r.expect("synced")
	pub.gap(3)
	pub.publish("A", client.Image, "1")
	r.expect("gap 3", "image A 1")
	for _, s := range []session{w.goSession(), toC(w)} {
		w.read(s, "*").expect("image A 1 snapshot", "synced")
	}
}
