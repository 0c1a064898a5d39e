package lane

import (
	"encoding/binary"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/tickbus/tickbus/internal/message"
	"github.com/tickbus/tickbus/ringbuf"
	"github.com/tickbus/tickbus/shm"
)

// Follower delivers one lane to a session's subscribers. It belongs to the
// session's goroutine, and a handler must not call it.
type Follower struct {
	reader    ringbuf.Reader
	interrupt *atomic.Uint32
	// epoch goes up whenever the routes may be out of date: a subscriber comes
	// or goes, or the reader is lapped.
	epoch uint32
	// calm is set while there is nothing to do but read the ring.
	calm   bool
	routes routes
	taps   taps
	// direct is the message of the usual path, which sets only what changes.
	direct message.Message
	other  message.Message

	*Mapping
	slot   ringbuf.Slot
	blank  message.Message
	join   join
	sends  sends
	ending ending
	veil   veil
	standby
	conflation conflation
	letGo      atomic.Bool
}

// Start says where in a lane a follower begins.
type Start uint8

// The numbers are part of the wire protocol.
const (
	// AtHead is for a lane that is older than the subscription.
	AtHead Start = iota
	// AtFirst is for a lane that is younger: it is read from seq 1.
	AtFirst
	// AtHeadAfterGap is for an older lane that the subscription learns of late.
	AtHeadAfterGap
)

// Following says what to follow, and how.
type Following struct {
	Feed   string
	Source message.Source
	Codec  message.Codec
	Folder ringbuf.Folder
	Slot   int
	Start  Start
	// Observer is set if the slot does not hold a lossless writer back.
	Observer bool
	// Address is what this follower's send markers carry.
	Address uint64
	// Interrupt, while it is not 0, makes Poll return before the next message.
	// The follower sets it too: on a gap, after each step of a join, and when done.
	Interrupt *atomic.Uint32
}

// PollBatch bounds the records, or topics, that one Poll handles.
const PollBatch = 256

// Follow takes a place in a lane. It takes the mapping over if it succeeds.
func Follow(m *Mapping, how Following) (*Follower, error) {
	layout := m.Layout()
	if how.Slot < 0 || how.Slot >= layout.MaxReaders {
		return nil, fmt.Errorf("slot %d is not in a table of %d", how.Slot, layout.MaxReaders)
	}
	if err := m.memory.Allocate(layout.Spares(how.Slot)); err != nil {
		return nil, fmt.Errorf("the reader's spare segment: %w", err)
	}
	m.memory.Prefault(0, layout.WindowEnd(), false)
	f := &Follower{
		Mapping:   m,
		slot:      m.Slot(how.Slot),
		interrupt: how.Interrupt,
		epoch:     1,
		blank:     message.Message{Feed: how.Feed, Source: how.Source, Codec: how.Codec},
	}
	f.direct = f.blank
	f.reader = *m.NewReader(f.slot, shm.Wake)
	f.join.states.folder = how.Folder
	f.join.late = how.Start == AtHeadAfterGap
	f.sends.address = how.Address
	if layout.Group != "" {
		f.standby = standby{
			duty: waiting, holds: layout.Lossless && !how.Observer,
			joinedReady: how.Start != AtFirst && m.Readiness() != ringbuf.NotReady,
		}
	}
	if how.Start == AtHead {
		if err := f.reader.Join(); err != nil {
			return nil, err
		}
		f.reader.Report()
	}
	return f, nil
}

// Source returns the lane's source.
func (f *Follower) Source() message.Source { return f.blank.Source }

// Pos returns the bytes of ring that the follower has passed.
func (f *Follower) Pos() uint64 { return f.reader.Pos() }

// LetGo stops a lossless writer from waiting for this follower. Any goroutine
// may call it before Close.
func (f *Follower) LetGo() {
	f.letGo.Store(true)
	f.slot.LetGo()
}

// Close gives up the slot and unmaps the lane.
func (f *Follower) Close() {
	f.reader.Close()
	f.Mapping.Close()
}

// Poll does a bounded amount of work, and returns how many records and topics
// it went through. If there is none, it first looks at the ring spins more times.
func (f *Follower) Poll(spins int) int {
	if f.calm {
		if n := f.readRing(spins); n > 0 || !f.Dying() {
			return n
		}
	}
	if !f.Followed() {
		return f.pollReadiness()
	}
	n := f.pollUnsettled()
	f.calm = f.duty == leading && f.veil.reason == 0 && !f.veil.sweeping() && f.fate() == 0 && !f.Silent() &&
		!f.owesState() && f.UntilDue() > 0
	return n
}

func (f *Follower) pollUnsettled() int {
	// Looking first keeps a message that ends a silence from being marked silent.
	arrived := f.reader.Ready()
	if n := f.sweep(); n > 0 {
		return n
	}
	if f.duty == retiring {
		f.suspend()
		return 1
	}
	f.flushDue()
	n := 0
	if f.Joining() {
		// The session looks for finished joins after each step. Returning once
		// the walk is over lets synced come before live data.
		defer f.interrupt.Store(1)
		if n = f.walk(); !f.Joining() {
			return n
		}
	}
	if f.ending.drained {
		return n
	}
	if arrived {
		n += f.readRing(0)
	} else if f.ending.reason != 0 {
		f.ending.drained = true
		f.interrupt.Store(1)
		n++
	}
	return n
}

func (f *Follower) readRing(spins int) (n int) {
	r := &f.reader
	h := r.Spin(spins)
	// The interrupt is loaded after the commit word, so a record published after
	// Subscribe returned is never handled before that subscription is in place.
	for ; h != 0 && n < PollBatch; h, n = r.Look(), n+1 {
		if f.interrupt.Load() != 0 {
			break
		}
		if n&7 == 7 {
			r.Prefetch(n == 7)
		}
		if topic := int(h.Topic()); topic < len(f.routes.shortcuts) && r.Fits(h) {
			if s := &f.routes.shortcuts[topic]; s.epoch == f.epoch && s.kinds&(1<<h.Kind()) != 0 && r.Settled() {
				if s.to == nil {
					r.Take(h)
					continue
				}
				m := &f.direct
				m.Data, m.Time, m.Seq = r.Take(h)
				m.Kind, m.Topic, m.Pattern = message.Kind(h.Kind()), s.name, s.to.pattern
				s.to.handler(m)
				continue
			}
		}
		ok, err := r.Peek()
		if ok && f.interrupt.Load() == 0 { // Peek may have gone on to a newer record
			err = f.handle(&r.Record)
		}
		if errors.Is(err, errAwaitingSend) {
			break
		}
		if err != nil {
			f.recover(err)
			return n + 1
		}
	}
	if n > 0 {
		r.Report()
	}
	return n
}

// handle passes any record, by the general path.
func (f *Follower) handle(rec *ringbuf.Record) error {
	switch rec.Kind {
	case ringbuf.Gap:
		f.reader.Advance()
		f.sayGap(binary.LittleEndian.Uint64(rec.Data))
		return nil
	case ringbuf.Synced:
		f.reader.Advance()
		f.oweSynced()
		return nil
	}
	rt, err := f.refresh(rec.Topic)
	if errors.Is(err, ringbuf.ErrBusy) {
		// With this record to build on, the table may not be needed.
		f.reader.Remember()
		rt, err = f.refresh(rec.Topic)
	}
	if err != nil && !errors.Is(err, ringbuf.ErrBusy) {
		return err
	}
	if rec.Kind == ringbuf.SentState || rec.Kind == ringbuf.SentEvent {
		return f.handleMarker(rt, rec)
	}
	f.reader.Advance()
	links := f.routes.links(rt)
	for i := range links {
		f.passOn(rt, &links[i], rec)
	}
	f.reconsider(rec.Topic)
	return nil
}

// passOn gives one link a message or a status.
func (f *Follower) passOn(rt *route, l *link, rec *ringbuf.Record) {
	changes := rec.Kind != ringbuf.Event
	if changes && (l.owed || rec.Pos <= l.pos) {
		return // a snapshot covers it
	}
	known := l.seen
	if f.claim(rt, l); changes {
		if p := f.taps.all[l.tap].pace; p != nil && f.holdBack(l, p, rec) {
			return
		}
		l.pass(rec)
	}
	if rec.Kind == ringbuf.StatusChange {
		f.sayStanding(rt, l, ringbuf.StatusOf(rec.Data[0]) == ringbuf.NoImage)
		return
	}
	if f.deliver(l, f.dataMessage(rt, rec, f.shown(l))); !known || rec.Kind == ringbuf.Image {
		f.sayVeil(rt, l)
	}
}

func (f *Follower) message(kind message.Kind, topic string) *message.Message {
	f.other = f.blank
	f.other.Kind, f.other.Topic = kind, topic
	return &f.other
}

func (f *Follower) dataMessage(rt *route, rec *ringbuf.Record, s status) *message.Message {
	m := f.message(message.Kind(rec.Kind), f.routes.name(rt))
	m.Data, m.Seq, m.Time = rec.Data, rec.Seq, rec.Time
	m.Status, m.Reason = s.status, s.reason
	return m
}

func (f *Follower) sayStatus(rt *route, l *link, s status) {
	m := f.message(message.StatusChange, f.routes.name(rt))
	m.Status, m.Reason = s.status, s.reason
	f.deliver(l, m)
}

func (f *Follower) deliver(l *link, m *message.Message) { f.taps.all[l.tap].deliver(int(l.pattern), m) }
