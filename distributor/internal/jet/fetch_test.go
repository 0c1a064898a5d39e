package jet

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

func TestADeliveryIsWhatTheLibraryReads(t *testing.T) {
	for _, ack := range []string{
		"$JS.ACK.s.c.2.30.4.1700000000000000000.5", "$JS.ACK._.hash.s.c.2.30.4.1700000000000000000.5", "$JS.ACK.hub.hash.s.c.1.18446744073709551615.4.17.0.more",
	} {
		m, err := (&nats.Msg{Reply: ack, Sub: new(nats.Subscription)}).Metadata()
		if err != nil {
			t.Fatal(err)
		}
		if got, err := DeliveryOf(ack); err != nil || got != (Delivery{m.NumDelivered, m.Sequence.Stream, m.Timestamp.UnixNano(), m.NumPending}) {
			t.Errorf("%s gave %+v and %v, want %+v", ack, got, err, m)
		}
	}
	for _, ack := range []string{"", "$JS.ACK.s.c.1.2.3.4", "$JS.ACK.s.c.1.2.3.4.5.6", "$JS.ACK.s.c.1.x.3.4.5", "$JS.FC.s.c.1.2.3.4.5"} {
		if got, err := DeliveryOf(ack); err == nil {
			t.Errorf("%q gave %+v", ack, got)
		}
	}
}

// filled returns a connection whose stream s, with the consumer c, has the bodies.
func filled(t *testing.T, bodies [][]byte) *Conn {
	j := New(Config{DataDir: t.TempDir(), Log: slog.New(slog.DiscardHandler)})
	t.Cleanup(j.Close)
	must := func(_ any, err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	conn, err := j.Conn(t.Context())
	must(nil, err)
	must(conn.JS.CreateStream(t.Context(), jetstream.StreamConfig{Name: "s", AllowAtomicPublish: true}))
	must(conn.JS.CreateConsumer(t.Context(), "s", jetstream.ConsumerConfig{Durable: "c", AckWait: time.Hour}))
	for _, part := range [][][]byte{bodies[:1], bodies[1:]} { // only a batch's have headers
		var messages []*nats.Msg
		for _, body := range part {
			messages = append(messages, &nats.Msg{Subject: "s", Header: nats.Header{}, Data: body})
		}
		must(conn.Store(t.Context(), messages))
	}
	return conn
}

const pullSubject = "$JS.API.CONSUMER.MSG.NEXT.s.c"

func TestAFetchGivesWholeMessagesUntilItsPullEnds(t *testing.T) {
	t.Parallel()
	want := [][]byte{[]byte("PONG\r\n"), {}, []byte("\r\nMSG a 1 b 0\r\n\r\n"), bytes.Repeat([]byte("large\n"), 200_000), []byte("last")}
	conn := filled(t, want)
	var got [][]byte
	for _, c := range []struct {
		subject, request string
		count, total     int
	}{
		{pullSubject, `{"batch":2}`, 2, 2},
		{pullSubject, `{"batch":9,"max_bytes":1000}`, 9, 3},
		{pullSubject + "gone", `{"batch":9,"no_wait":true}`, 9, 3},
		{pullSubject, `{"batch":9,"no_wait":true,"expires":25000000}`, 9, 5},
		{pullSubject, `{"batch":9,"no_wait":true}`, 9, 5},
	} {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		if c.subject != pullSubject { // which JetStream may leave unanswered
			cancel()
		}
		err := conn.Fetch(ctx, c.subject, []byte(c.request), c.count, func(_ string, data []byte) { got = append(got, data) })
		if cancel(); err != nil || !slices.EqualFunc(got, want[:c.total], bytes.Equal) {
			t.Fatalf("after %s there are %d messages, %.20q, and %v", c.request, len(got), got, err)
		}
	}
}

func TestAFetchThatIsWithdrawnSwallowsNothing(t *testing.T) {
	t.Parallel()
	const total = 900
	conn, seen := filled(t, slices.Repeat([][]byte{make([]byte, 500)}, total)), map[uint64]bool{}
	for round := 0; len(seen) < total; round++ {
		ctx, cancel := context.WithTimeout(t.Context(), 15*time.Second) // only if one is lost
		if round%2 == 0 {
			cancel()
		}
		before := len(seen)
		err := conn.Fetch(ctx, pullSubject, fmt.Appendf(nil, `{"batch":%d}`, 100), 100, func(ack string, _ []byte) {
			d, err := DeliveryOf(ack)
			if cancel(); err != nil || seen[d.Sequence] {
				t.Errorf("%s came, with %v", ack, err)
			}
			seen[d.Sequence] = true
		})
		if cancel(); err != nil || round%2 == 1 && len(seen) == before {
			t.Fatalf("%d of %d came, and then %v", len(seen), total, err)
		}
	}
}
