package wire_test

import (
	"errors"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tickbus/tickbus/internal/wire"
)

// gleanedLine returns both ends of a TCP connection, with a gleaner and a receiver at the second.
func gleanedLine(t *testing.T, take func(body wire.Body, gleaned bool) error) (from *wire.Conn, ended chan error) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	near, dialErr := new(net.Dialer).DialContext(t.Context(), "tcp", listener.Addr().String())
	far, acceptErr := listener.Accept()
	if err := errors.Join(dialErr, acceptErr, listener.Close()); err != nil {
		t.Fatal(err)
	}
	from, to, ended := wire.NewConn(near, 0), wire.NewConn(far, 0), make(chan error, 1)
	to.Streamed(0, false) // with no heartbeat to make up for a lost wake-up
	var running sync.WaitGroup
	running.Go(func() {
		for {
			f, err := to.Receive(wire.MaxReply)
			if err != nil {
				ended <- err
				return
			}
			_ = take(f.Body, false)
		}
	})
	running.Go(func() {
		for looks := 0; t.Context().Err() == nil; time.Sleep(time.Microsecond) {
			to.Glean(func(chunk *wire.Chunk) error { return take(chunk, true) }, func() bool { looks++; return looks%500 != 0 })
		}
	})
	t.Cleanup(func() { from.Close(); to.Close(); running.Wait() })
	return from, ended
}

func TestAGleanerAndTheReceiverShareFramesInOrder(t *testing.T) {
	var gleaned atomic.Int32
	got := make(chan uint64, 4)
	from, _ := gleanedLine(t, func(body wire.Body, byGleaner bool) error {
		if byGleaner {
			gleaned.Add(1)
		}
		if chunk, ok := body.(*wire.Chunk); ok {
			got <- chunk.Stream
		} else {
			got <- body.(*wire.Ack).Stream
		}
		return nil
	})
	random, late := rand.New(rand.NewPCG(1, 2)), time.After(time.Minute)
	for sent, next := uint64(0), uint64(0); sent < 500 || gleaned.Load() < 20; {
		for range 1 + random.IntN(4)/3*2 {
			var body wire.Body = &wire.Chunk{Stream: sent, Data: make([]byte, []int{0, 64, 990 + random.IntN(20), 40_000}[random.IntN(4)])}
			if random.IntN(5) == 0 {
				body = &wire.Ack{Stream: sent}
			}
			from.Post(wire.Frame{Body: body})
			sent++
		}
		for ; next < sent; next++ {
			select {
			case n := <-got:
				if n != next {
					t.Fatalf("frame %d came in place of %d", n, next)
				}
			case <-late:
				t.Fatalf("frame %d has not come, and %d were gleaned", next, gleaned.Load())
			}
		}
	}
}

func TestNothingIsReadAfterAGleanedChunkIsRefused(t *testing.T) {
	var refused atomic.Bool
	refusal := errors.New("refused")
	from, ended := gleanedLine(t, func(_ wire.Body, gleaned bool) error {
		if refused.Load() {
			t.Error("a frame came after the hole")
		}
		refused.Store(gleaned)
		return refusal
	})
	for late := time.After(time.Minute); ; {
		from.Post(wire.Frame{Body: &wire.Chunk{}})
		select {
		case err := <-ended:
			if err != refusal {
				t.Errorf("the connection ended with %v", err)
			}
			return
		case <-late:
			t.Fatal("no chunk was gleaned")
		case <-time.After(time.Millisecond):
		}
	}
}
