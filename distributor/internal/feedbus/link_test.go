//go:build linux

package feedbus_test

import (
	"testing"

	"github.com/tickbus/tickbus/client"
	"github.com/tickbus/tickbus/distributor"
)

// linked returns two buses, of which the second imports F, and a switch for the link.
func linked(t *testing.T) (up, down *world, connect func(bool)) {
	up, down = newWorld(t), newWorld(t)
	connect = func(on bool) {
		if down.config.Imports = nil; on {
			down.config.Imports = []distributor.Link{{Feed: "F", Address: up.config.Socket}}
		}
		down.ok(down.server.Reload(down.config))
	}
	connect(true)
	return up, down, connect
}

func TestALinkedFeedIsVoidInAnOutageAndWholeAfterIt(t *testing.T) {
	up, down, connect := linked(t)
	pub := up.dial().do(image("A", "1"), delta("A", "2"), image("quiet", "1"))
	p := down.dial().write(monitor(yes)).gets(image("A", "1"), delta("A", "2"), image("quiet", "1"))
	connect(false)
	p.getsInAnyOrder(stale("A"), stale("quiet"))
	pub.do(delta("A", "3"))
	connect(true)
	p.getsInAnyOrder(image("A", "1"), delta("A", "2"), delta("A", "3"), image("quiet", "1"))
	pub.leave()
	p.getsInAnyOrder(stale("A"), stale("quiet"))
}

func TestAProviderServesClientsBeyondALink(t *testing.T) {
	up, down, connect := linked(t)
	provider, watcher := up.dial().do(notify(yes)), down.dial().do(monitor(yes))
	p := down.dial().do(subscribe("A", yes))
	add, remove := forwarded(p.id, "A", yes), forwarded(p.id, "A", no)
	provider.gets(add).write(sent(p.id, image("A", "1")))
	p.gets(sent(p.id, image("A", "1")))
	provider.write(delta("A", "2"))
	p.gets(delta("A", "2"))
	watcher.leave()

	connect(false)
	p.gets(stale("A"))
	provider.gets(remove).do(delta("A", "missed"))
	connect(true)
	provider.gets(add).write(sent(p.id, image("A", "3")))
	p.gets(sent(p.id, image("A", "3"))) // before the next image, whose snapshot could take its place
	provider.write(image("A", "4"))
	p.gets(image("A", "4")).leave()
	for provider.read() != remove { // the gap may have asked for the image again
	}
	up.untilStatus("A", client.Pending)
	next := down.dial().do(subscribe("A", yes))
	provider.gets(forwarded(next.id, "A", yes)).write(image("A", "5"))
	next.gets(image("A", "5"))
}

func TestAnImageThatWasOnlySentDoesNotOutliveAnOutage(t *testing.T) {
	up, down, connect := linked(t)
	provider, p := up.dial().do(notify(yes)), down.dial().do(subscribe("A", yes))
	provider.gets(forwarded(p.id, "A", yes)).write(sent(p.id, image("A", "old")))
	p.gets(sent(p.id, image("A", "old")))
	connect(false)
	p.gets(stale("A"))
	provider.gets(forwarded(p.id, "A", no))
	connect(true)
	provider.gets(forwarded(p.id, "A", yes)).write(sent(p.id, image("A", "new")))
	p.gets(sent(p.id, image("A", "new")))
}
