package lane

import (
	"slices"
	"strings"

	"github.com/tickbus/tickbus/ringbuf"
)

// route is who gets one topic.
type route struct {
	one [1]link // the link, if there is exactly one
	// epoch is the follower's when the links were last matched. A route of an
	// earlier epoch may lack a link, or have one whose tap has gone.
	epoch    uint32
	name     uint32 // offset in routes.names
	many     uint32 // 1 + index in routes.many, once there have been several links
	nameSize uint8
	count    uint8 // of links, counting no higher than 2
	direct   bool  // its link has been getting messages by a shortcut, so its pos is behind
	owed     bool  // a link is owed a snapshot
}

// shortcut is all that the usual message needs of its route: one that goes to a
// single subscriber with nothing special about it, or to none. It is 32 bytes.
type shortcut struct {
	epoch uint32   // it holds only while this is the follower's
	kinds uint32   // a bit for each that it is good for
	to    *binding // nil if nobody wants the message
	name  string
}

// link is one subscriber's place in one topic.
type link struct {
	pos      uint64 // its state includes the records up to here
	tap      uint32
	pattern  uint16 // the first of the tap's that matches
	standing standing
	imaged   bool // it has this source's image
	seen     bool // it knows that this source has the topic
	owed     bool // it may have missed a change
	dirty    bool // conflation has held a change back
	left     bool // it was left stale when this source was passed over
}

// routes is indexed by topic id.
type routes struct {
	shortcuts []shortcut
	all       []route
	many      [][]link
	// names holds copies, since a handler may keep a topic's name for longer
	// than the lane is mapped. Growing it leaves earlier strings valid.
	names strings.Builder
}

// cover makes room for a number of topics.
func (rs *routes) cover(topics int) {
	if missing := topics - len(rs.all); missing > 0 {
		rs.all = slices.Grow(rs.all, missing)[:topics]
		rs.shortcuts = slices.Grow(rs.shortcuts, missing)[:topics]
	}
}

func (rs *routes) name(rt *route) string {
	return rs.names.String()[rt.name : int(rt.name)+int(rt.nameSize)]
}

func (rs *routes) setName(rt *route, name []byte) {
	rt.name, rt.nameSize = uint32(rs.names.Len()), uint8(len(name))
	rs.names.Write(name)
}

func (rs *routes) links(rt *route) []link {
	if rt.count < 2 {
		return rt.one[:rt.count]
	}
	return rs.many[rt.many-1]
}

func (rs *routes) setLinks(rt *route, links []link) {
	if rt.count = uint8(min(len(links), 2)); rt.count < 2 {
		copy(rt.one[:], links)
		return
	}
	if rt.many == 0 {
		rs.many = append(rs.many, nil)
		rt.many = uint32(len(rs.many))
	}
	rs.many[rt.many-1] = append(rs.many[rt.many-1][:0], links...)
}

// leave makes every link start afresh, but for what its subscriber may still hold.
func (rs *routes) leave() {
	for topic := range rs.all {
		rt := &rs.all[topic]
		links := rs.links(rt)
		for i, l := range links {
			links[i] = link{tap: l.tap, pattern: l.pattern, imaged: l.imaged, owed: true, left: l.left || l.seen}
		}
		rt.direct, rt.owed = false, len(links) > 0
	}
}

// reconsider makes a topic's shortcut agree with its route.
func (f *Follower) reconsider(topic uint32) {
	const anyMessage = 1<<ringbuf.Image | 1<<ringbuf.Delta | 1<<ringbuf.Event
	rt, s := &f.routes.all[topic], shortcut{epoch: f.epoch}
	switch l := &rt.one[0]; {
	case rt.count == 0:
		s.kinds = anyMessage
	case rt.count > 1 || l.owed:
	case l.dirty:
		s.kinds = 1<<ringbuf.Image | 1<<ringbuf.Delta
	case l.seen && l.standing == standing{} && l.pos < f.reader.Pos() && f.veil.reason == 0:
		t := &f.taps.all[l.tap]
		s.kinds, s.to, s.name = 1<<ringbuf.Event, t.binding(l.pattern), f.routes.name(rt)
		if l.imaged && t.pace == nil {
			s.kinds = anyMessage
		}
	}
	f.routes.shortcuts[topic], rt.direct = s, s.to != nil
}
