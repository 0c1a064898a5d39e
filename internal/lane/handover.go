package lane

import (
	"cmp"
	"slices"

	"github.com/tickbus/tickbus/ringbuf"
)

// refresh brings a topic's route up to date, and delivers the snapshots that
// its links are owed. On ringbuf.ErrBusy they are still owed.
func (f *Follower) refresh(topic uint32) (*route, error) {
	if int(topic) >= len(f.routes.all) || f.routes.all[topic].epoch != f.epoch {
		if err := f.rematch(topic); err != nil {
			return nil, err
		}
	}
	rt := &f.routes.all[topic]
	if !rt.owed {
		return rt, nil
	}
	records, st, err := f.join.states.read(&f.reader, topic)
	if err != nil {
		return rt, err
	}
	pos := f.join.states.state.Pos
	f.join.newest, f.join.atSynced = max(f.join.newest, pos), f.join.atSynced && pos < f.reader.Pos()
	links := f.routes.links(rt)
	for i := range links {
		if l := &links[i]; l.owed {
			l.owed = false
			f.handOver(rt, l, records, st, pos)
		}
	}
	rt.owed = false
	f.reconsider(topic)
	return rt, nil
}

func (f *Follower) rematch(topic uint32) error {
	name, born, err := f.reader.Describe(topic)
	if err != nil {
		return err
	}
	if int(topic) >= len(f.routes.all) {
		f.routes.cover(max(f.Topics(), int(topic)+1))
	}
	j, rt := &f.join, &f.routes.all[topic]
	if rt.nameSize == 0 {
		f.routes.setName(rt, name)
	}
	bornBefore := func(pos uint64) bool { return born != 0 && born < pos }
	missed := rt.epoch < j.lapEpoch && bornBefore(j.lapPos)

	if l := &rt.one[0]; rt.direct {
		l.pos = max(l.pos+1, f.currentBelow(rt)) - 1
	}
	j.links = j.links[:0]
	for _, l := range f.routes.links(rt) {
		if f.attached(rt, &l) && !f.dropUnwanted(rt, &l) {
			l.owed = l.owed || missed
			j.links = append(j.links, l)
		}
	}
	j.matches = f.taps.appendMatches(j.matches[:0], f.routes.name(rt), rt.epoch)
	for _, i := range j.matches {
		if t := &f.taps.all[i]; t.tuned == 0 || !linked(j.links, i) {
			j.links = append(j.links, link{tap: i, pattern: uint16(t.index(f.routes.name(rt))), owed: missed || bornBefore(t.from)})
		}
	}
	f.routes.setLinks(rt, j.links)
	rt.epoch = f.epoch
	rt.owed = slices.ContainsFunc(j.links, func(l link) bool { return l.owed })
	f.reconsider(topic)
	return nil
}

// attached reports whether a link's tap is still the one that it was made for.
func (f *Follower) attached(rt *route, l *link) bool {
	t := &f.taps.all[l.tap]
	return t.Subscriber != nil && t.epoch <= rt.epoch
}

// handOver gives one link a topic's state as of pos, if that is news to it.
func (f *Follower) handOver(rt *route, l *link, records []ringbuf.Record, st standing, pos uint64) {
	// A relay may have withdrawn the topic before, so it too needs a status.
	known, left := l.seen, l.left && l.pos == 0 || f.relaying && !l.seen
	l.left = false
	f.claim(rt, l)
	var newest uint64 // of the records
	if len(records) > 0 {
		newest = records[len(records)-1].Pos
	}
	if lost := f.sends.lostState[f.routes.name(rt)]; lost > newest && (lost > l.pos || !l.imaged) && !st.code.Absent() {
		records, st.orphans, pos = nil, true, max(pos, lost)
	}
	if pos <= l.pos && !left {
		if !known {
			f.sayVeil(rt, l)
		}
		return
	}
	told, current := l.standing, l.imaged && newest <= l.pos
	if l.imaged && len(records) == 0 && !st.orphans && !st.code.Absent() {
		// The image was dropped, and a later status hides that.
		told = standing{code: ringbuf.Deleted}
		f.sayStatus(rt, l, told.status())
	}
	if l.standing, l.imaged = st, len(records) > 0; current {
		records = nil // only the status has changed, and a sent image may be newer
	}
	// With no image there is nothing to cover the records up to pos, and one
	// of them may be an image that was sent, so they are not skipped.
	if !st.orphans {
		l.pos = pos
	}
	t, s := &f.taps.all[l.tap], f.under(st, cmp.Or(f.fate(), f.veil.reason))
	if t.pace != nil && len(records) > 0 {
		t.pace.served = true
	}
	if st.orphans {
		t.lack(l.pattern)
	}
	for i := range records {
		m := f.dataMessage(rt, &records[i], s)
		m.Snapshot = true
		f.deliver(l, m)
		told = standing{}
	}
	if st.code.Absent() && !known && !left && !f.named(rt, l) {
		return
	}
	if st == told && (!left || len(records) > 0) {
		if !known || len(records) > 0 {
			f.sayVeil(rt, l)
		}
		return
	}
	f.sayStanding(rt, l, st.orphans)
}

// sayStanding says a link's status. If its image has been dropped, it first says
// that, where the status would hide it.
func (f *Follower) sayStanding(rt *route, l *link, dropped bool) {
	if noImage := statuses[ringbuf.NoImage]; dropped && f.shown(l) != noImage {
		f.sayStatus(rt, l, noImage)
	}
	f.sayStatus(rt, l, f.shown(l))
}

// named reports whether a link's subscriber asked for its topic by name.
func (f *Follower) named(rt *route, l *link) bool {
	names, _ := f.taps.all[l.tap].Patterns.Names()
	return slices.Contains(names, f.routes.name(rt))
}

func (f *Follower) claim(rt *route, l *link) {
	if s := f.taps.all[l.tap].Subscriber; !l.seen && s.Collecting {
		s.Claimed = append(s.Claimed, f.routes.name(rt))
	}
	l.seen = true
}

// ClaimAgain adds every topic seen so far to the subscribers that are collecting.
func (f *Follower) ClaimAgain() {
	for topic := range f.routes.all {
		rt := &f.routes.all[topic]
		for _, l := range f.routes.links(rt) {
			if l.seen && f.attached(rt, &l) {
				l.seen = false // in a copy
				f.claim(rt, &l)
			}
		}
	}
}
