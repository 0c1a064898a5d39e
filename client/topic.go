package client

import (
	"time"

	"github.com/tickbus/tickbus/internal/lane"
	"github.com/tickbus/tickbus/internal/message"
	"github.com/tickbus/tickbus/ringbuf"
)

// Topic is a publisher's handle on one topic. When a method returns an error,
// nothing was published.
type Topic struct {
	state ringbuf.Topic
	pub   *Publisher
	name  string
}

// Name returns the topic's name.
func (t *Topic) Name() string { return t.name }

// Image publishes the topic's whole state, timed now, and makes the topic live.
func (t *Topic) Image(data []byte) error { return t.Publish(Image, now(), data) }

// Delta publishes a change to the topic's state, timed now.
func (t *Topic) Delta(data []byte) error { return t.Publish(Delta, now(), data) }

// Event publishes something that leaves no state, timed now.
func (t *Topic) Event(data []byte) error { return t.Publish(Event, now(), data) }

func now() int64 { return time.Now().UnixNano() }

// Publish publishes an Image, Delta or Event that happened at a time in
// nanoseconds since the Unix epoch. Not reading the clock, it is the quickest way.
func (t *Topic) Publish(kind Kind, at int64, data []byte) error {
	return t.state.Publish(ringbuf.Kind(kind), at, data)
}

// ringOwner keeps ringbuf.Owner out of Publisher's own methods.
type ringOwner struct{ *Publisher }

func (p ringOwner) Publish(state *ringbuf.Topic, kind ringbuf.Kind, at int64, data []byte) error {
	if err := p.enter(); err != nil {
		return err
	}
	var err error
	if kind.IsMessage() {
		err = p.ring.Publish(state, kind, at, data)
	} else {
		err = badKind(Kind(kind))
	}
	if err != nil {
		return p.leave(err, p.topics.at(state.ID()), len(data))
	}
	return p.leave(nil, nil, 0)
}

// AskForImages is never called on a Locked publisher, whose ring is diverted.
func (p ringOwner) AskForImages() { _ = p.leave(nil, nil, 0) }

func badKind(kind Kind) error {
	return message.Errorf(ErrInvalid, "kind %q is not image, delta or event", kind)
}

// Claim returns size bytes of the ring, so that a message can be encoded in
// place. They hold leftovers, and must not be touched after the Commit or Abandon
// that must follow. A publisher has one claim at a time.
func (t *Topic) Claim(size int) ([]byte, error) {
	p := t.pub
	if err := p.enter(); err != nil {
		return nil, err
	}
	buf, err := p.ring.Claim(size)
	if err != nil {
		return nil, p.leave(err, t, size)
	}
	p.claimant = t
	return buf, nil
}

// Commit publishes the first size bytes of the topic's claim, timed now.
func (t *Topic) Commit(kind Kind, size int) error { return t.CommitAt(kind, now(), size) }

// CommitAt is Commit with the time given as for Publish. Both end the claim even
// if they fail.
func (t *Topic) CommitAt(kind Kind, at int64, size int) error {
	p := t.pub
	if p.claimant != t {
		return p.explain(ringbuf.ErrClaim, t, size)
	}
	p.claimant = nil
	var err error
	switch {
	case p.ended.Load():
		err = lane.ErrEnded
	case !kind.HasData():
		p.ring.Abandon()
		err = badKind(kind)
	default:
		err = p.ring.Commit(&t.state, ringbuf.Kind(kind), at, size)
	}
	return p.leave(err, t, size)
}

// Abandon ends the topic's claim without publishing. With no claim open it does
// nothing, but on a Locked publisher only the claim's goroutine may call it.
func (t *Topic) Abandon() {
	if p := t.pub; p.claimant == t {
		p.claimant = nil
		p.ring.Abandon()
		p.unlock()
	}
}

// SetStatus tells subscribers, present and future, how the topic stands. Stale
// needs a reason, and the others take 0. NoImage, Deleted and Pending drop the
// topic's state; Pending says that it is not being published for now.
func (t *Topic) SetStatus(status Status, reason Reason) error {
	code, ok := lane.StatusCode(status, reason)
	if !ok {
		return t.pub.explain(message.Errorf(ErrInvalid, "a publisher cannot set status %q with reason %q", status, reason), t, 0)
	}
	return t.pub.do(t, 0, func() error { return t.pub.ring.SetStatus(&t.state, code) })
}

// Delete drops the topic's state, and any last value of it. The handle stays
// valid, and an image brings the topic back.
func (t *Topic) Delete() error { return t.SetStatus(Deleted, 0) }
