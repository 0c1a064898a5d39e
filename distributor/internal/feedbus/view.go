package feedbus

import (
	"slices"

	"github.com/tickbus/tickbus/client"
)

// view is one topic as a feedbus client has it. The bus has a state and a status
// for each source; the client has one state, and its only status is the empty image
// that voids it. So the view shows it one live source's state, whole, or else voids it.
type view struct {
	kept    *allowance
	sources *sources
	states  []*state
	holds   holding
	shown   *state // the one that it holds, if that is whole
}

// holding is what a client has of a topic.
type holding uint8

const (
	nothing holding = iota // it has been told nothing but events
	void                   // an empty image
	loose                  // deltas, since nothing or void
	whole                  // an image, and every delta since
)

// voice writes a topic's messages to the client. The zero voice is not heard.
type voice struct {
	out                 *outbox
	client, feed, topic string
}

func (to voice) say(kind frameKind, image bool, data []byte) {
	if to.out != nil {
		to.out.put(&frame{kind: kind, client: to.client, feed: to.feed, topic: to.topic, flag: image, data: data})
	}
}

func (to voice) pass(m *client.Message) {
	kind := publish
	if m.Sent {
		kind = send
	}
	to.say(kind, m.Kind == client.Image, m.Data)
}

// take handles any message that has a topic.
func (v *view) take(m *client.Message, to voice) {
	if m.Kind == client.StatusChange && m.Source == 0 {
		return // nobody has published it
	}
	s := v.state(m.Source)
	s.live = m.Status == client.Live || m.Status == client.NoImage
	switch m.Kind {
	case client.Image:
		if s.replace(m, v.kept); !s.live {
			v.lose(s, to)
		} else if !v.outdated(s, m) {
			v.holds, v.shown = whole, s
			to.pass(m)
		}
	case client.Delta:
		v.delta(s, m, to)
	case client.Event:
		if to.pass(m); !s.live {
			v.lose(s, to)
		}
	case client.StatusChange:
		v.status(s, m, to)
	}
}

// state also forgets the lapsed sources when a new one comes, which bounds them.
func (v *view) state(source client.Source) *state {
	for _, s := range v.states {
		if s.source == source {
			return s
		}
	}
	v.drop(func(s *state) bool { return !s.live })
	s := &state{source: source}
	v.states = append(v.states, s)
	return s
}

func (v *view) drop(unwanted func(*state) bool) {
	v.states = slices.DeleteFunc(v.states, func(s *state) bool {
		gone := unwanted(s)
		if gone {
			s.discard(v.kept)
		}
		return gone
	})
}

// outdated reports whether m is a snapshot from before what the client has from another source.
func (v *view) outdated(s *state, m *client.Message) bool {
	return m.Snapshot && v.holds == whole && v.shown != s && m.Time < v.shown.time
}

func (v *view) delta(s *state, m *client.Message, to voice) {
	following := v.holds == whole && v.shown == s
	if m.Status == client.NoImage {
		s.discard(v.kept)
		following = false
		if had, known := v.sources.hadImage(m); known {
			s.imaged, s.missed = s.imaged || had, false
		}
	}
	if s.live && !following && s.restorable() && !v.outdated(s, m) {
		v.restore(s, to)
		following = true
	}
	switch s.apply(m, v.kept); {
	case s.live && following:
		to.pass(m)
	case s.live && !s.imaged && m.Codec == client.Raw && (m.Status == client.NoImage || m.Sent):
		// This is how feedbus publishes events, so it must pass, but not onto an image.
		if v.holds == whole || v.holds == nothing && s.missed {
			v.void(to)
		}
		v.holds = loose
		to.pass(m)
	case s.live && s.imaged && v.holds == nothing:
		v.void(to)
	default:
		v.lose(s, to)
	}
}

func (v *view) status(s *state, m *client.Message, to voice) {
	switch m.Status {
	case client.Live:
		if v.holds != whole && s.restorable() {
			v.restore(s, to)
		}
		return
	case client.NoImage:
		s.missed = true
		s.discard(v.kept)
		v.lose(s, to)
		return
	}
	v.lose(s, to)
	if m.Status != client.Stale && m.Status != client.NotFound || m.Reason == client.Ended || m.Reason == client.Died {
		v.drop(func(other *state) bool { return other == s })
	}
	last := !slices.ContainsFunc(v.states, func(other *state) bool { return other.live && other.source != 0 })
	if last && (v.holds == loose || v.holds == nothing && m.Status != client.Pending) {
		v.void(to)
	}
}

// lose takes a source's state from a client that has it, and gives it another's if it can.
func (v *view) lose(s *state, to voice) {
	if v.holds == whole && v.shown == s && !v.restoreLatest(s, to) {
		v.void(to)
	}
}

func (v *view) restoreLatest(except *state, to voice) bool {
	var latest *state
	for _, s := range v.states {
		current := s.live && (s.source != 0 || s == v.shown) // with no source, it is live for ever
		if s != except && current && s.restorable() && (latest == nil || s.time > latest.time) {
			latest = s
		}
	}
	if latest != nil {
		v.restore(latest, to)
	}
	return latest != nil
}

func (v *view) restore(s *state, to voice) {
	v.holds, v.shown = whole, s
	for i, part := range s.parts {
		to.say(publish, i == 0, part)
	}
}

func (v *view) void(to voice) {
	v.holds, v.shown = void, nil
	to.say(publish, true, nil)
}

// gap voids what no snapshot will heal: deltas with no image, and sends with no source.
func (v *view) gap(source client.Source, to voice) {
	for _, s := range v.states {
		if s.source == 0 && source == 0 {
			s.discard(v.kept)
			v.lose(s, to)
		}
		if v.holds == loose && s.live && !s.imaged && (source == 0 || source == s.source) {
			v.void(to)
		}
	}
}

// succeed brings a client that has heard another view, or none, to this one.
func (v *view) succeed(old *view, to voice) {
	had := nothing
	if old != nil {
		had = old.holds
	}
	switch {
	case v.holds != whole && had != whole:
		v.holds = had
	case v.holds == had && v.shown.source == old.shown.source && v.shown.seq == old.shown.seq && v.shown.time == old.shown.time:
	case v.restoreLatest(nil, to):
	case had == nothing || had == void:
		v.holds, v.shown = had, nil
	default:
		v.void(to)
	}
}
