package replay

import (
	"maps"
	"slices"

	"github.com/tickbus/tickbus/client"
	"github.com/tickbus/tickbus/client/internal/states"
	"github.com/tickbus/tickbus/internal/pattern"
)

// crossing makes one stream of a tape and a live subscription. It does no I/O.
//
// A source comes from the tape while its live messages wait. When the tape gives
// one of those, the two are at the same point, status included, and the rest follow.
type crossing struct {
	feed    string
	wanted  pattern.Set
	handler func(*client.Message)

	sources      map[client.Source]*crosser
	liveStates   states.Table // of the sources that have not crossed
	waitingBytes int

	synced       bool // the live subscription has joined
	tapeSynced   bool
	tapeOwes     bool // a synced, for a gap or a snapshot that was passed on
	liveOwes     bool
	sawPublisher bool // a live one, on the tape
	sawLive      bool // a live message
	crossed      bool // a source has
	done         bool // the tape is no longer needed
}

type crosser struct {
	crossed bool
	codec   client.Codec
	tapeSeq uint64
	open    map[string]bool // topics that are live on the tape, and whether each has state

	live      bool
	published uint64 // its seq when the subscription was made
	liveSeq   uint64
	// Until it has healed, and up to covered, the live stream lacks what snapshots cover.
	healing bool
	covered uint64
	waiting []*client.Message // it starts with live data
}

const (
	// maxWaitingBytes bounds the live messages that wait. Past it a source's are
	// dropped, and it stays on the tape until a later one.
	maxWaitingBytes = 256 << 20
	messageBytes    = 128 // besides its data
)

func (c *crossing) source(id client.Source) *crosser {
	src := c.sources[id]
	if src == nil {
		if c.sources == nil {
			c.sources = map[client.Source]*crosser{}
		}
		src = &crosser{open: map[string]bool{}}
		c.sources[id] = src
	}
	return src
}

func (c *crossing) fromTape(m *client.Message) {
	wanted := m.Topic == "" || c.wanted.Match(m.Topic)
	if m.Source == 0 {
		if m.Kind == client.Synced {
			wanted, c.tapeSynced, c.tapeOwes = !c.tapeSynced || c.tapeOwes, true, false
		}
		if wanted && !m.Sent {
			c.handler(m)
		}
		return
	}
	src := c.source(m.Source)
	if src.crossed {
		return
	}
	src.tapeSeq, src.codec = max(src.tapeSeq+m.Lost, m.Seq), m.Codec
	if !wanted {
		return
	}
	c.handler(m)
	switch c.tapeOwes = c.tapeOwes || m.Kind == client.Gap || m.Snapshot; {
	case m.Status == client.Stale || states.Over(m.Status, m.Reason):
		delete(src.open, m.Topic)
	case m.Topic != "":
		src.open[m.Topic], c.sawPublisher = m.Kind == client.Image || src.open[m.Topic], true
	}
	if m.Seq != 0 && !m.Snapshot && c.dropBelow(src, m.Seq) && !c.tapeOwes && c.tapeSynced {
		c.dropFirst(src)
		c.cross(src)
	}
}

// dropBelow drops what waits before a seq, and reports whether that seq is then the first.
func (c *crossing) dropBelow(src *crosser, seq uint64) bool {
	for len(src.waiting) > 0 && src.waiting[0].Seq < seq {
		c.dropFirst(src)
	}
	return len(src.waiting) > 0 && src.waiting[0].Seq == seq
}

func (c *crossing) dropFirst(src *crosser) {
	c.waitingBytes -= messageBytes + len(src.waiting[0].Data)
	src.waiting[0], src.waiting = nil, src.waiting[1:]
}

func (c *crossing) dropAll(src *crosser) {
	for len(src.waiting) > 0 {
		c.dropFirst(src)
	}
	src.waiting = nil
}

func (c *crossing) cross(src *crosser) {
	for _, m := range src.waiting {
		c.handler(m)
	}
	c.dropAll(src)
	src.crossed, src.open, c.crossed = true, nil, true
}

func (c *crossing) fromLive(m *client.Message) {
	switch {
	case c.done || m.Sent:
		c.handler(m)
	case m.Kind == client.Synced:
		for _, src := range c.sources {
			src.healing = false
		}
		if c.liveOwes {
			c.handler(m)
		}
		c.synced, c.liveOwes = true, false
	case m.Source == 0:
	case c.source(m.Source).crossed:
		c.liveOwes = c.liveOwes || m.Kind == client.Gap || m.Snapshot
		c.handler(m)
	default:
		c.keep(c.source(m.Source), m)
	}
}

func (c *crossing) keep(src *crosser, m *client.Message) {
	if m.Topic != "" {
		c.liveStates.Take(c.liveStates.Topic(m.Topic), m)
	}
	src.liveSeq = max(src.liveSeq+m.Lost, m.Seq)
	if m.Kind.HasData() && !states.Over(m.Status, m.Reason) {
		src.live, c.sawLive = true, true
	}
	switch {
	case m.Kind == client.Gap:
		src.healing = true
		c.dropAll(src)
	case m.Snapshot:
		src.covered = max(src.covered, m.Seq)
		c.dropAll(src)
	case !c.synced || src.healing || len(src.waiting) == 0 && m.Seq <= src.covered:
	case c.waitingBytes > maxWaitingBytes:
		c.dropAll(src)
	default:
		src.waiting, c.waitingBytes = append(src.waiting, m.Clone()), c.waitingBytes+messageBytes+len(m.Data)
	}
}

// settled reports whether the tape has nothing more that the live feed lacks.
func (c *crossing) settled() bool {
	for _, src := range c.sources {
		if !src.crossed && (len(src.open) > 0 || src.healing || src.liveSeq > src.tapeSeq) {
			return false
		}
	}
	return c.synced && c.tapeSynced && !c.tapeOwes
}

// jump goes over to the live feed from a tape that has ended, and owns up to what lies between.
func (c *crossing) jump() {
	var behind []client.Source
	for _, id := range slices.Sorted(maps.Keys(c.sources)) {
		if src := c.sources[id]; !src.crossed && !c.tapeOwes && c.dropBelow(src, src.tapeSeq+1) {
			c.cross(src)
		} else if !src.crossed {
			behind = append(behind, id)
		}
	}
	owed := !c.tapeSynced || c.tapeOwes
	for _, id := range behind {
		src := c.sources[id]
		if c.dropAll(src); src.lost() > 0 {
			c.handler(&client.Message{Feed: c.feed, Kind: client.Gap, Source: id, Codec: src.codec, Lost: src.lost()})
			owed = true
		}
	}
	snapshots := c.takeSnapshots()
	for _, id := range behind {
		src := c.sources[id]
		for _, topic := range slices.Sorted(maps.Keys(src.open)) {
			if src.open[topic] || !src.live {
				c.handler(&client.Message{Feed: c.feed, Topic: topic, Kind: client.StatusChange, Source: id, Codec: src.codec, Status: client.Stale, Reason: client.Disconnected})
			}
		}
	}
	for _, m := range snapshots {
		c.handler(m)
	}
	if owed {
		c.handler(&client.Message{Feed: c.feed, Kind: client.Synced})
	}
	c.done, c.sources, c.liveStates, c.tapeSynced, c.tapeOwes = true, nil, states.Table{}, true, false
}

// takeSnapshots returns what is news in the live state, and leaves open only the
// topics that it does not have.
func (c *crossing) takeSnapshots() (snapshots []*client.Message) {
	for group := range c.liveStates.All() {
		src := c.sources[group[0].Source]
		if src.crossed {
			continue
		}
		_, open := src.open[group[0].Topic]
		delete(src.open, group[0].Topic)
		for _, m := range group {
			if m.Feed = c.feed; src.lost() > 0 || !c.tapeSynced || c.tapeOwes || open && m.Kind == client.StatusChange {
				snapshots = append(snapshots, m.Clone())
			}
		}
	}
	return snapshots
}

func (s *crosser) lost() uint64 { return max(s.published, s.liveSeq, s.tapeSeq) - s.tapeSeq }
