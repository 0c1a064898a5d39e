package jsonfeed

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tickbus/tickbus/client"
	"github.com/tickbus/tickbus/internal/jsonscan"
	"github.com/tickbus/tickbus/internal/mergepatch"
	"github.com/tickbus/tickbus/internal/message"
)

// Publisher is a client.Publisher whose topics take Go values. Like that, it
// belongs to one goroutine at a time unless it is client.Locked. A topic that gets
// Update must not also be changed through the embedded publisher's own handle.
type Publisher struct {
	*client.Publisher
	feed   string
	topics sync.Map // from *client.Topic to *Topic

	// mu keeps what a topic remembers in step with what it published.
	mu     sync.Mutex
	folder mergepatch.Folder
	delta  []byte // scratch
}

// NewPublisher is client.Bus.Publisher for Go values. It sets client.WithCodec
// and client.OnNeedImage itself: a topic that needs an image gets it from its
// next Update.
func NewPublisher(ctx context.Context, bus *client.Bus, feed string, options ...client.PublisherOption) (*Publisher, error) {
	p := &Publisher{feed: feed}
	needImage := func(t *client.Topic) { p.wrap(t).needsImage.Store(true) }
	var err error
	p.Publisher, err = bus.Publisher(ctx, feed, append(slices.Clip(options), client.WithCodec(client.JSON), client.OnNeedImage(needImage))...)
	if err != nil {
		return nil, err
	}
	return p, nil
}

// Topic returns the handle of a topic, the same one each time.
func (p *Publisher) Topic(name string) (*Topic, error) {
	t, err := p.Publisher.Topic(name)
	if err != nil {
		return nil, err
	}
	return p.wrap(t), nil
}

func (p *Publisher) wrap(t *client.Topic) *Topic {
	wrapped, ok := p.topics.Load(t)
	if !ok {
		wrapped, _ = p.topics.LoadOrStore(t, &Topic{pub: p, topic: t})
	}
	return wrapped.(*Topic)
}

// Topic is a publisher's handle on one topic. Its methods encode a value with
// Marshal. When one returns an error, nothing was published.
type Topic struct {
	pub   *Publisher
	topic *client.Topic
	// state is what every subscriber has, live, or is empty if that is in doubt.
	state []byte
	// needsImage is set when joiners have no image, with or without Publisher.mu held.
	needsImage atomic.Bool
}

// Name returns the topic's name.
func (t *Topic) Name() string { return t.topic.Name() }

// Update makes value the topic's state, and the topic live. It publishes the
// difference from the last Update or Image as a delta. If there is none, it only
// keeps the promise of client.Heartbeat.
//
// It publishes an image instead when that is no longer, when a member has become
// null, which a delta cannot say, and after a Delta, a Send of state or a change
// of status.
func (t *Topic) Update(value any) error { return t.UpdateAt(now(), value) }

// UpdateAt is Update with the time given as for Publish.
func (t *Topic) UpdateAt(at int64, value any) error {
	image, err := t.encode(client.Image, value)
	if err != nil {
		return err
	}
	p := t.pub
	p.mu.Lock()
	defer p.mu.Unlock()
	if t.needsImage.Swap(false) {
		t.state = nil
	}
	kind, body := client.Image, image
	if len(t.state) > 0 {
		var ok bool
		if p.delta, ok = p.folder.Diff(p.delta[:0], t.state, image); ok && len(p.delta) < len(image) {
			kind, body = client.Delta, p.delta
		}
	}
	if kind == client.Delta && len(body) == 0 {
		err = p.Beat()
	} else if err = t.topic.Publish(kind, at, body); err == nil {
		t.state = image
	}
	return err
}

// Image publishes the topic's whole state, timed now, and makes the topic live.
func (t *Topic) Image(value any) error { return t.Publish(client.Image, now(), value) }

// Delta publishes a merge patch, timed now. It must encode as an object, whose
// members replace those of the state, or remove them if they are null. A struct's
// zero fields are changes too, unless they are tagged omitzero.
func (t *Topic) Delta(patch any) error { return t.Publish(client.Delta, now(), patch) }

// Event publishes something that leaves no state, timed now.
func (t *Topic) Event(value any) error { return t.Publish(client.Event, now(), value) }

func now() int64 { return time.Now().UnixNano() }

// Publish publishes an Image, Delta or Event that happened at a time in
// nanoseconds since the Unix epoch.
func (t *Topic) Publish(kind client.Kind, at int64, value any) error {
	body, err := t.encode(kind, value)
	if err != nil {
		return err
	}
	t.pub.mu.Lock()
	defer t.pub.mu.Unlock()
	switch err := t.topic.Publish(kind, at, body); {
	case err != nil:
		return err
	case kind == client.Image:
		t.state = body
	case kind == client.Delta:
		t.state = nil
	}
	return nil
}

// Send is client.Topic.Send for a Go value.
func (t *Topic) Send(ctx context.Context, to string, kind client.Kind, value any) error {
	body, err := t.encode(kind, value)
	if err != nil {
		return err
	}
	t.pub.mu.Lock()
	defer t.pub.mu.Unlock()
	if kind != client.Event {
		t.state = nil
	}
	return t.topic.Send(ctx, to, kind, body)
}

// SetStatus is client.Topic.SetStatus.
func (t *Topic) SetStatus(status client.Status, reason client.Reason) error {
	t.pub.mu.Lock()
	defer t.pub.mu.Unlock()
	t.state = nil
	return t.topic.SetStatus(status, reason)
}

// Delete is client.Topic.Delete.
func (t *Topic) Delete() error { return t.SetStatus(client.Deleted, 0) }

func (t *Topic) encode(kind client.Kind, value any) ([]byte, error) {
	body, err := Marshal(value)
	if err == nil && kind == client.Delta && len(body) > 0 && !jsonscan.IsObject(body) {
		// As a merge patch it would replace the whole state, as a nil map's null would.
		err = message.Errorf(client.ErrInvalid, "a delta must be a JSON object, not %.48q; to replace the state, publish an image", body)
	}
	return body, onTopic(t.pub.feed, t.Name(), err)
}

func onTopic(feed, topic string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("feed %q, topic %q: %w", feed, topic, err)
}
