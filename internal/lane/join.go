package lane

import (
	"errors"
	"slices"

	"github.com/tickbus/tickbus/internal/message"
	"github.com/tickbus/tickbus/ringbuf"
)

// join is the walk over the table that joins new subscribers and heals lapped
// ones. It runs between live messages, and a topic that ticks is refreshed out
// of turn, so nothing is buffered. The walk goes round: when it has to start
// again it does so from where it is, so every topic gets its turn.
type join struct {
	left       int  // topics still to visit
	late       bool // the follower starts with a gap
	recall     bool // the reader must Recall before it reads state
	owesSynced bool
	next       uint32
	topics     uint32
	stalls     int // tries at the next topic since the ring last had anything

	// progress counts topics visited. Each subscriber's own pass ends at some
	// value of it, although later ones extend the walk.
	progress int

	lapDue   int    // the progress at which the last lap is healed
	lapEpoch uint32 // routes older than this may have missed records
	lapPos   uint64 // where the reader went on after its last lap
	laps     []lap  // those not yet healed, oldest first

	states  stateReader
	links   []link   // scratch
	matches []uint32 // scratch
}

// lap says that routes older than an epoch are current below a position.
type lap struct {
	epoch uint32
	from  uint64
}

// maxLaps bounds laps. Merging two can only repeat a snapshot.
const maxLaps = 16

// maxStalls is far more than the updates that an idle writer can have queued.
const maxStalls = 100_000

// Joining reports whether snapshots are still to come.
func (f *Follower) Joining() bool { return f.join.left > 0 || f.join.late }

// Owes reports whether snapshots are still to come for s.
func (f *Follower) Owes(s *Subscriber) bool {
	i, tapped := f.taps.index[s]
	return tapped && f.Joining() && (f.join.late || f.join.progress < max(f.taps.all[i].due, f.join.lapDue))
}

// TakeSynced reports whether, since the last call, the subscribers have come to
// be owed a synced. It is due to each once no follower owes it snapshots.
func (f *Follower) TakeSynced() (owed bool) {
	owed, f.join.owesSynced = f.join.owesSynced, false
	return owed
}

func (f *Follower) oweSynced() {
	f.join.owesSynced = true
	f.interrupt.Store(1)
}

// Add starts delivering to s. Topics with records below the follower's present
// place, or below since if it is behind that, begin with a snapshot.
func (f *Follower) Add(s *Subscriber, since uint64) {
	f.epoch++
	t := tap{Subscriber: s, epoch: f.epoch, from: max(f.reader.Pos(), since), due: f.join.progress}
	if t.from != 0 && f.ending.err == nil {
		f.join.recall = true
		t.due = f.restartWalk()
	}
	f.taps.add(t)
}

// Remove forgets s.
func (f *Follower) Remove(s *Subscriber) {
	f.epoch++
	f.taps.remove(s)
}

// restartWalk begins a full round, and returns the progress at which it ends.
func (f *Follower) restartWalk() int {
	j, topics := &f.join, f.Topics()
	if j.left == 0 {
		j.next, j.laps = 0, j.laps[:0]
	} else if grown := topics - int(j.topics); grown > 0 {
		// The new topics may come before the rest of a pass that is under way.
		extend := func(due *int) {
			if *due > j.progress {
				*due += grown
			}
		}
		extend(&j.lapDue)
		for i := range f.taps.all {
			extend(&f.taps.all[i].due)
		}
	}
	j.topics, j.left = uint32(topics), topics
	f.ending.next = 0
	return j.progress + topics
}

// recover heals a lapped reader, and gives the lane up on any other error.
func (f *Follower) recover(err error) {
	var lost uint64
	from := f.reader.Pos()
	if errors.Is(err, ringbuf.ErrLapped) {
		lost, err = f.reader.Heal()
	}
	f.join.late = false
	if err != nil {
		f.join.left = 0
		f.ending = ending{reason: message.Disconnected, drained: true, err: err}
		f.interrupt.Store(1)
		return
	}
	f.join.lapPos, f.join.recall = f.reader.Pos(), false
	f.reader.Report()
	f.rewalk(from, lost)
}

// rewalk tells of a gap that began at a position, and begins to heal it.
func (f *Follower) rewalk(from, lost uint64) {
	j := &f.join
	f.epoch++
	j.lapEpoch, j.lapDue = f.epoch, f.restartWalk()
	if len(j.laps) == maxLaps {
		j.laps = j.laps[:maxLaps-1]
		j.laps[maxLaps-2].epoch = f.epoch - 1
	}
	j.laps = append(j.laps, lap{f.epoch, from})
	f.oweSynced()
	f.sayGap(lost + f.sends.dropBelow(j.lapPos))
}

// currentBelow returns the position below which a route has missed no record.
func (f *Follower) currentBelow(rt *route) uint64 {
	if rt.epoch >= f.join.lapEpoch {
		return f.reader.Pos()
	}
	if i := slices.IndexFunc(f.join.laps, func(l lap) bool { return l.epoch > rt.epoch }); i >= 0 {
		return f.join.laps[i].from
	}
	return 0
}

func (f *Follower) sayGap(lost uint64) {
	m := f.message(message.Gap, "")
	m.Lost = lost
	f.taps.deliverToAll(m)
}

func (f *Follower) walk() (n int) {
	j := &f.join
	var err error
	if j.late {
		err = ringbuf.ErrLapped
	} else if j.recall {
		j.recall, err = false, f.reader.Recall()
	}
	if err == nil {
		_, err = f.reader.Peek() // no use walking if already lapped
	}
	for ; err == nil && j.left > 0 && n < PollBatch && f.interrupt.Load() == 0; n++ {
		topic := j.next % j.topics
		if _, err = f.refresh(topic); err == nil {
			j.next, j.left, j.progress, j.stalls = topic+1, j.left-1, j.progress+1, 0
		}
	}
	if errors.Is(err, ringbuf.ErrBusy) {
		if f.reader.Ready() {
			j.stalls = 0
		}
		if j.stalls++; j.stalls < maxStalls {
			return n
		}
		err = stuck(j.next % j.topics)
	}
	if err != nil {
		f.recover(err)
		n++
	}
	return n
}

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
	links := f.routes.links(rt)
	for i := range links {
		if l := &links[i]; l.owed {
			l.owed = false
			f.handOver(rt, l, records, st, f.join.states.state.Pos)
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
		if f.attached(rt, &l) {
			l.owed = l.owed || missed
			j.links = append(j.links, l)
		}
	}
	j.matches = f.taps.appendMatches(j.matches[:0], f.routes.name(rt), rt.epoch)
	for _, i := range j.matches {
		j.links = append(j.links, link{tap: i, owed: missed || bornBefore(f.taps.all[i].from)})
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
	known := l.seen
	f.claim(rt, l)
	var newest uint64 // of the records
	if len(records) > 0 {
		newest = records[len(records)-1].Pos
	}
	if lost := f.sends.lostState[f.routes.name(rt)]; lost > newest && (lost > l.pos || !l.imaged) && st.code != ringbuf.Deleted {
		records, st.orphans, pos = nil, true, max(pos, lost)
	}
	if pos <= l.pos {
		return
	}
	told, current := l.standing, l.imaged && newest <= l.pos
	if l.standing, l.imaged = st, len(records) > 0; current {
		records = nil // only the status has changed, and a sent image may be newer
	}
	// With no image there is nothing to cover the records up to pos, and one
	// of them may be an image that was sent, so they are not skipped.
	if !st.orphans {
		l.pos = pos
	}
	s := st.status()
	if f.ending.reason != 0 {
		s = st.afterEnd(f.ending.reason).status()
	}
	for i := range records {
		m := f.dataMessage(rt, &records[i], s)
		m.Snapshot = true
		f.deliver(l, m)
		told = standing{}
	}
	if st == told || st.code == ringbuf.Deleted && !known && !f.named(rt, l) {
		return
	}
	if st.orphans && st.code != ringbuf.Live {
		f.sayStatus(rt, l, statuses[ringbuf.NoImage])
	}
	f.sayStatus(rt, l, st.status())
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
