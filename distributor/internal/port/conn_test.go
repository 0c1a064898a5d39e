package port

import (
	"errors"
	"runtime"
	"sync"
	"testing"
)

// Whoever is woken by a cut closes the connection too.
func TestTheFirstCauseOfACutReachesBothEnds(t *testing.T) {
	revoked := errors.New("revoked")
	for range 2000 {
		c := NewConn()
		var cutting sync.WaitGroup
		c.frames.mu.Lock() // holds the cut halfway
		cutting.Go(func() { c.Cut(revoked) })
		c.Serve(nil)
		runtime.Gosched()
		c.frames.mu.Unlock()
		c.Close()
		cutting.Wait()
		if _, cause := c.Receive(0); !errors.Is(cause, revoked) {
			t.Fatalf("the bus was told %q", cause)
		}
	}
}
