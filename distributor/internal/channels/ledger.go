package channels

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tickbus/tickbus/distributor/internal/queues"
	"github.com/tickbus/tickbus/internal/message"
	"github.com/tickbus/tickbus/internal/wire"
)

const (
	// fenceLife is how long the queue remembers an id.
	fenceLife = 10 * time.Minute
	// The time between batches that are not full grows with the backlog, so that a
	// consumer with slow transactions gets larger ones and does not fall behind.
	minInterval, maxInterval = 10 * time.Millisecond, 500 * time.Millisecond
)

var (
	errNoQueue   = wire.Errorf(wire.NotFound, "its queue has been removed; declare the channel again")
	errTakenOver = wire.Errorf(wire.Unavailable, "another distributor has taken it over or changed it")
	errOvertaken = wire.Errorf(wire.Failed, "something else has written to its queue")
)

// ledger stores one run's batches. The id of each has the offset that it should
// get. So storing it again is harmless, and of two gatherers only one can store the
// next. A batch that still gets another offset is void, and ends its run.
type ledger struct {
	*gatherer
	run  wire.Header
	next uint64
	born int64 // the queue's, in case it is removed and made again

	backlog uint64
	asked   time.Time
}

func (g *gatherer) openLedger() (*ledger, error) {
	q, _, err := g.queueInfo(g.reading, g.name)
	if errors.Is(err, wire.ErrNotFound) {
		err = errNoQueue
	}
	if err != nil {
		return nil, err
	}
	// If the lease is held after the offset was read, any successor's batches come after that.
	r, err := g.store.get(g.reading, g.name)
	if err == nil && r.Holder != g.self {
		err = errTakenOver
	}
	return &ledger{gatherer: g, run: wire.Header{Name: wire.ChannelRunHeader, Value: rand.Text()[:16]}, next: q.Next, born: q.Created.UnixNano()}, err
}

// append waits through a queue that is full, paused or out of reach.
func (l *ledger) append(index, text []byte) error {
	queue := wire.ChannelQueue(l.name)
	request := &wire.Produce{Queue: queue, Messages: []wire.QueueMessage{{
		ID: fmt.Sprint(l.born, wire.ChannelIDEnd(l.next)), Headers: []wire.Header{l.run, {Name: wire.ChannelIndexHeader, Value: string(index)}}, Body: text,
	}}}
	for wait := minInterval; l.storing.Err() == nil; wait = min(2*wait, tick) {
		switch err := l.try(request); {
		case err == nil:
			l.next++
			l.report(nil)
			return nil
		case errors.Is(err, wire.ErrNotFound):
			return errNoQueue
		case errors.Is(err, errOvertaken), errors.Is(err, message.ErrLimit):
			return err
		case errors.Is(err, wire.ErrFull):
			l.report(wire.Errorf(wire.Full, "its queue is full; deliver it, or declare it with more --max-bytes"))
		case l.storing.Err() == nil:
			l.report(err)
		}
		pause(l.storing, wait)
	}
	return l.storing.Err()
}

func (l *ledger) try(request *wire.Produce) error {
	reply, err := queues.Ask[*wire.Produced](l.storing, l.writer, request)
	if err != nil {
		return err
	}
	receipt := reply.Receipts[0]
	if receipt.Offset != l.next {
		return errOvertaken
	}
	if !receipt.Duplicate {
		return nil
	}
	found, err := queues.Ask[*wire.Found](l.storing, l.writer, &wire.Lookup{Queue: request.Queue, Offset: l.next, Max: 1})
	if err == nil && (len(found.Entries) == 0 || found.Entries[0].Offset != l.next || !slices.Contains(found.Entries[0].Headers, l.run)) {
		return errOvertaken
	}
	return err
}

// interval returns how long to leave after a batch that was not full.
func (l *ledger) interval() time.Duration {
	if time.Since(l.asked) > maxInterval/2 {
		ctx, cancel := context.WithTimeout(l.reading, maxInterval)
		defer cancel()
		_, l.backlog, _ = l.queueInfo(ctx, l.name) // with no answer, storing says why
		l.asked = time.Now()
	}
	return min(time.Duration(cmp.Or(l.backlog, 1))*minInterval, maxInterval)
}
