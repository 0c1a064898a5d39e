package cluster

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// tail reads a partition from its start. It takes pieces from JetStream's echo, and
// fetches what that has missed from any replica. It has no consumer, which would
// have to be made again when its server died.
type tail struct {
	*replica
	partition int
	next      uint64
	pieces    chan<- piece
	unread    bool // it has logged a piece that it cannot read
}

const (
	fetchEvery = time.Second
	fetchCount = 1024
	fetchBytes = 4 << 20
)

// run calls drained when it first reaches the end.
func (t *tail) run(ctx context.Context, drained func()) error {
	echoes, err := t.conn.NATS.SubscribeSync(t.echo(t.partition) + "*")
	if err != nil {
		return err
	}
	defer echoes.Unsubscribe() //nolint:errcheck // it fails only if the connection has closed
	for ctx.Err() == nil {
		if end, err := t.fetch(ctx); err != nil {
			pause(ctx, 100*time.Millisecond)
		} else if end {
			drained()
			t.listen(ctx, echoes)
		}
	}
	return nil
}

// listen returns when the echoes skip or stop.
func (t *tail) listen(ctx context.Context, echoes *nats.Subscription) {
	for {
		m, err := await(ctx, echoes, fetchEvery)
		if err != nil {
			return
		}
		seq := header(m, jetstream.SequenceHeader)
		if seq > t.next {
			return
		}
		// An earlier number is a repeat, which does no harm, unless servers that do not
		// sync have lost the stream's end and are using its numbers again.
		t.pass(ctx, seq, m.Data)
	}
}

var errNoAnswer = errors.New("no replica has answered in full")

// fetch reads one batch, and reports whether that was all.
func (t *tail) fetch(ctx context.Context) (end bool, err error) {
	nc := t.conn.NATS
	if !nc.IsConnected() {
		return false, errNoAnswer
	}
	replies, err := nc.SubscribeSync(nc.NewInbox())
	if err != nil {
		return false, err
	}
	defer replies.Unsubscribe() //nolint:errcheck // as above
	request := fmt.Appendf(nil, `{"seq":%d,"batch":%d,"max_bytes":%d}`, t.next, fetchCount, fetchBytes)
	if err := nc.PublishRequest("$JS.API.DIRECT.GET."+t.stream(t.partition), replies.Subject, request); err != nil {
		return false, err
	}
	for last := uint64(0); ; {
		m, err := await(ctx, replies, fetchEvery)
		if err != nil {
			return false, err
		}
		switch status := m.Header.Get("Status"); {
		case status == "404":
			return true, nil
		case header(m, "Nats-Last-Sequence") != last:
			return false, errNoAnswer
		case status == "204":
			return header(m, "Nats-Num-Pending") == 0, nil
		case status != "":
			return false, errNoAnswer
		}
		last = header(m, jetstream.SequenceHeader)
		t.pass(ctx, last, m.Data)
	}
}

func (t *tail) pass(ctx context.Context, seq uint64, data []byte) {
	t.next = max(t.next, seq+1)
	p, err := decodePiece(data)
	if err != nil {
		if !t.unread {
			t.log.Error("cannot read a stored piece, so its node's topics will be stale", "stream", t.stream(t.partition), "seq", seq, "error", err)
		}
		t.unread = true
		return
	}
	select {
	case t.pieces <- p:
	case <-ctx.Done():
	}
}

func await(ctx context.Context, s *nats.Subscription, patience time.Duration) (*nats.Msg, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return s.NextMsgWithContext(ctx)
}

// header returns 0 if it is not there.
func header(m *nats.Msg, name string) uint64 {
	n, _ := strconv.ParseUint(m.Header.Get(name), 10, 64)
	return n
}
