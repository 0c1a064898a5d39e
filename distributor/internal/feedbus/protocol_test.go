//go:build linux

package feedbus_test

import (
	"encoding/hex"
	"regexp"
	"strings"
	"testing"
)

func TestADeltaHasTheProtocolsBytes(t *testing.T) {
	w := newWorld(t)
	bytes, err := hex.DecodeString("00" + "00034c5345" + "000442415243" + "00" + "000000026869")
	w.ok(err)
	sub := w.dial().do("\x04\x00\x03LSE\x00\x04BARC\x01")
	w.dial().write(string(bytes))
	sub.gets(string(bytes))
	if !regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`).MatchString(sub.id) {
		t.Errorf("the id %q is not a UUID", sub.id)
	}
}

func TestAPublisherGetsItsOwnMessagesOnExactTopics(t *testing.T) {
	p := newWorld(t).dial()
	p.write(subscribe("A*", yes), subscribe(`\*`, yes), image("AB", "no"), image("*", "no"), image("A*", "1"), delta(`\*`, "2"), delta("A*", ""))
	p.gets(image("A*", "1"), delta(`\*`, "2"), delta("A*", ""))
	stars := strings.Repeat("*", 255)
	p.write(subscribe(stars, yes), image(stars, "3")).gets(image(stars, "3"))
	largest := image("A*", strings.Repeat("x", 1<<20))
	p.write(largest).gets(largest)
}

func TestWritesMayBeSplitAnywhere(t *testing.T) {
	w := newWorld(t)
	p := w.dial().do()
	for _, b := range []byte(notify(yes) + monitor(yes) + monitor(no) + subscribe("A", yes) + image("A", "one") + sent(p.id, delta("A", "two"))) {
		p.write(string([]byte{b}))
	}
	p.gets(forwarded(p.id, "A", yes), image("A", "one"), sent(p.id, delta("A", "two")))
}

func TestNamesAreModifiedUTF8(t *testing.T) {
	const plain, modified = "a\x00é€💷", "a\xc0\x80é€\xed\xa0\xbd\xed\xb2\xb7"
	w := newWorld(t)
	n := w.subscribe("*")
	p := w.dial().write(subscribe(plain, yes), image(modified, "1"), delta(plain, "2"))
	p.gets(image(modified, "1"), delta(modified, "2"))
	n.gets(plain+" image 1", plain+" delta 2")
	longest := strings.Repeat("\xc0\x80", 255)
	p.write(subscribe(longest, yes), image(longest, "3")).gets(image(longest, "3"))
}

func TestSubscriptionsAreCounted(t *testing.T) {
	w := newWorld(t)
	early, pub := w.dial().do(notify(yes), notify(yes)), w.source()
	p := w.dial().do(subscribe("A", no), subscribe("A", yes), subscribe("A", yes), subscribe("A", yes), subscribe("A", no), subscribe("B", yes), subscribe("B", yes))
	add, remove := forwarded(p.id, "A", yes), forwarded(p.id, "A", no)
	early.gets(add, add, add, remove, forwarded(p.id, "B", yes), forwarded(p.id, "B", yes))
	late := w.dial().write(notify(yes)).gets(add, forwarded(p.id, "B", yes)).do()

	pub.delta("A", "1")
	p.gets(delta("A", "1")).do(subscribe("A", no))
	pub.delta("A", "2")
	p.gets(delta("A", "2")).do(subscribe("A", no), subscribe("A", no), subscribe("C", yes))
	pub.delta("A", "3")
	pub.delta("B", "4")
	p.gets(delta("B", "4")).leave()
	for _, n := range []*peer{early, late} {
		n.gets(remove, remove, forwarded(p.id, "C", yes)).getsInAnyOrder(forwarded(p.id, "B", no), forwarded(p.id, "C", no))
		n.do(notify(no))
	}
	w.dial().do(subscribe("A", yes))
	early.do()
}

func TestASendReachesOnlyItsSubscriberOrMonitor(t *testing.T) {
	w := newWorld(t)
	provider := w.dial().do(notify(yes))
	natives, err := w.bus.Notify(w.ctx, "F")
	w.ok(err)
	watcher := w.dial().do(monitor(yes))
	to, other := w.dial().do(subscribe("A", yes)), w.dial().do(subscribe("A", yes))
	provider.gets(forwarded(to.id, "A", yes), forwarded(other.id, "A", yes))
	if note := <-natives.C; note.Topic != "A" || note.Client != strings.ReplaceAll(to.id, "-", "") {
		t.Errorf("a native notifier first heard of %+v", note)
	}
	provider.do(sent(to.id, image("B", "unwanted")), sent("00000000-0000-0000-0000-000000000000", image("A", "nobody")), sent("junk", image("A", "nobody")),
		sent(strings.ToUpper(to.id), image("A", "1")), sent(watcher.id, delta("C", "2")), delta("A", "3"))
	to.gets(sent(to.id, image("A", "1")), delta("A", "3"))
	watcher.gets(sent(watcher.id, delta("C", "2")), delta("A", "3"))
	other.gets(delta("A", "3"))
}

func TestAMonitorThatAlsoSubscribesGetsOneCopy(t *testing.T) {
	w := newWorld(t)
	pub, p := w.source(), w.dial().do(monitor(yes), monitor(yes))
	pub.image("A", "0")
	p.gets(image("A", "0"))
	for _, change := range []string{subscribe("A", yes), subscribe("A", no), subscribe("A", yes), monitor(no), monitor(yes), subscribe("A", no)} {
		p.do(change)
		for range 3 {
			pub.delta("A", change)
			pub.event("A", "trade")
			p.gets(delta("A", change), delta("A", "trade"))
		}
	}
	p.do(subscribe("B", yes), monitor(no))
	pub.delta("A", "unwanted")
	pub.delta("B", "1")
	p.gets(delta("B", "1"))
}

func TestStaleFollowsTheLastPublisher(t *testing.T) {
	w := newWorld(t)
	sub := w.dial().do(subscribe("A", yes), subscribe("B", yes))
	first := w.dial().do(delta("A", "1"), image("B", "b"))
	sub.gets(delta("A", "1"), image("B", "b"))
	second := w.dial().do(delta("A", "2"))
	sub.gets(delta("A", "2"))
	first.leave()
	sub.gets(stale("B"))
	second.write(delta("A", "3")).leave()
	sub.gets(delta("A", "3"), stale("A")).do()
}

func TestHeartbeatsGoToThoseWhoAsk(t *testing.T) {
	t.Parallel()
	w, beat := newWorld(t), "\x00"+str("__admin__")+str("heartbeat")+yes+data("")
	ask, stop := subscribeOn("__admin__", "heartbeat", yes), subscribeOn("__admin__", "heartbeat", no)
	others := []*peer{w.dial().do(), w.dial().do(subscribeOn("__admin__", "other", yes))}
	watcher, counted := w.dial().write("\x05"+str("__admin__")+yes), w.dial().write(ask, ask, stop)
	watcher.gets(beat)
	counted.gets(beat)
	watcher.gets(beat)
	for _, p := range others {
		p.do()
	}
}
