package queues

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tickbus/tickbus/internal/wire"
)

// next returns the first message from an offset on that matches a subject, or nil.
func (q *queue) next(ctx context.Context, from uint64, subject string) (*jetstream.RawStreamMsg, error) {
	m, err := q.GetMsg(ctx, from, jetstream.WithGetMsgSubject(subject))
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, nil
	}
	return m, err
}

// search returns the first offset whose time is late enough, or else the next to be given.
func (q *queue) search(ctx context.Context, lateEnough func(stored int64) bool) (uint64, error) {
	low, high := q.span()
	for low < high {
		middle := low + (high-low)/2
		m, err := q.next(ctx, middle, subjects(q.name)+">")
		if err != nil {
			return 0, err
		}
		if m == nil || lateEnough(m.Time.UnixNano()) {
			high = middle
		} else {
			low = middle + 1
		}
	}
	return low, nil
}

// lookupPage is how long one lookup reads before it returns what it has.
const lookupPage = 500 * time.Millisecond

func (q *queue) lookup(ctx context.Context, r *wire.Lookup) (*wire.Found, error) {
	from, subject := max(r.Offset, 1), subjects(q.name)+">"
	if r.ID != "" {
		subject = subjects(q.name) + bucket(r.ID) + ".>"
	}
	if r.From != 0 {
		start, err := q.search(ctx, func(stored int64) bool { return stored >= r.From })
		if err != nil {
			return nil, err
		}
		from = max(from, start)
	}
	found, size, began := &wire.Found{}, 0, time.Now()
	for len(found.Entries) < int(min(max(r.Max, 1), wire.MaxBatch)) && size < maxReply && time.Since(began) < lookupPage {
		m, err := q.next(ctx, from, subject)
		if m == nil || r.To != 0 && m.Time.UnixNano() >= r.To {
			return found, err
		}
		e, err := unseal(m.Data)
		if err != nil {
			return nil, unreadable(q.name, m.Sequence, err)
		}
		if e.Offset, e.Time, from = m.Sequence, m.Time.UnixNano(), m.Sequence+1; r.ID == "" || e.ID == r.ID {
			found.Entries, size = append(found.Entries, e), size+len(m.Data)
		}
	}
	found.Next = from
	return found, nil
}

func unreadable(queue string, offset uint64, err error) error {
	return fmt.Errorf("the message at offset %d of queue %q: %w", offset, queue, err)
}
