//go:build linux

package c_test

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/tickbus/tickbus/client"
)

func (p *peer) proc(name string) string { return fmt.Sprint("/proc/", p.cmd.Process.Pid, "/", name) }

func TestAForkedChildDoesNotHideThatAPublisherHasClosed(t *testing.T) {
	w := newWorld(t)
	r, pub := w.read(toGo(w), "*"), w.cPublisher(terms{ring: smallRing})
	pub.publish("A", client.Image, "1")
	pub.do("fork_child")
	pub.close()
	r.expect("synced", "image A 1", "status A stale ended")
}

func TestADeadReadersChildHoldsNoPublisherBack(t *testing.T) {
	w := newWorld(t)
	s, lossless := w.cSession(sleep, false), terms{ring: smallRing, lossless: true}
	s.subscribe(feed, "*")
	before := w.cPublisher(lossless)
	before.publish("A", client.Image, "1")
	(&reader{world: w, session: s}).expect("synced", "image A 1")
	s.do("fork_child")
	s.kill()
	for _, pub := range []publisher{before, w.cPublisher(lossless)} {
		w.must(pub.repeat("A", strings.Repeat("x", 100), 3000))
	}
}

// What a program prints would go into the library's socket, or a reader table.
func TestAClosedStandardDescriptorIsLeftAlone(t *testing.T) {
	p := newWorld(t).startPeer()
	p.do("close_stderr")
	p.do("connect_bus", p.socket, -1)
	p.openPublisher(terms{ring: smallRing})
	p.do("open_session", sleep, false)
	p.do("subscribe", feed, "*")
	if what, err := os.Readlink(p.proc("fd/2")); err == nil {
		t.Errorf("standard error is now %s", what)
	}
}

// A dump would fill their sparse gigabyte, and prices look live until it is over.
func TestLanesAreLeftOutOfACoreDump(t *testing.T) {
	s := newWorld(t).cSession(sleep, false)
	s.openPublisher(terms{ring: smallRing})
	s.subscribe(feed, "*")
	lanes := regexp.MustCompile(`(?s)memfd:tickbus-lane.*?(VmFlags:[^\n]*)`).FindAllSubmatch(parsed(os.ReadFile(s.proc("smaps"))), -1)
	if len(lanes) != 2 {
		t.Fatalf("found %d mappings, not a writer's and a reader's", len(lanes))
	}
	for _, lane := range lanes {
		if !strings.Contains(string(lane[1]), " dd") {
			t.Errorf("a lane has the %s", lane[1])
		}
	}
}
