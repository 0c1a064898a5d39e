package wire

import (
	"bytes"
	"encoding/binary"
	"reflect"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/tickbus/tickbus/shm"
)

// gleaning lets a goroutine that is spinning anyway take a chunk from the socket.
// Meanwhile the kernel does not wake the receiving goroutine for so little, and
// that wake-up is most of what a small message costs.
type gleaning struct {
	// state counts the receiver's rests, above two flags. While it is unchanged, the
	// receiver has taken nothing from the socket.
	state atomic.Uint64
	// between is the receiver's own: it has no part of a frame, and has dealt with the last.
	between bool
	refused atomic.Bool // a gleaned chunk was, so nothing that follows it may be read

	gleaner sync.Mutex
	// declined is the state in which something was left to the receiver. Hushing again could lose its wake-up.
	declined uint64
	peeked   [maxGleaned]byte
}

const (
	resting = 1 << iota // the receiver waits for the socket, between frames
	lent                // a gleaner has the socket
	oneRest

	maxGleaned = 1 << 10
)

var chunkType = typeOf[reflect.TypeFor[*Chunk]()]

// rest is for the receiver, once it has found the socket empty.
func (g *gleaning) rest() {
	if g.between {
		g.state.Add(oneRest | resting)
	}
}

// rise is for the receiver, before it reads or gives up. A loan lasts microseconds.
func (g *gleaning) rise() {
	for {
		if s := g.state.Load(); s&resting == 0 || s&lent == 0 && g.state.CompareAndSwap(s, s&^resting) {
			return
		}
		shm.Yield()
		runtime.Gosched()
	}
}

// Glean spins until something comes, or patient is false. If that is one small
// chunk, it gives it to take in place of Receive, and reports true. Anything else
// is left to Receive, which it holds up until it returns: so patient must not block.
// Any goroutine may call it, and an error from take cuts the connection.
func (c *Conn) Glean(take func(*Chunk) error, patient func() bool) bool {
	if c.raw == nil || !c.raw.canHush || !c.raw.gleaner.TryLock() {
		return false
	}
	g := &c.raw.gleaning
	defer g.gleaner.Unlock()
	s := g.state.Load()
	if s&resting == 0 || s == g.declined || g.refused.Load() {
		return false
	}
	c.raw.wakeFor(maxGleaned)
	defer c.raw.wakeFor(1) // which wakes it for whatever is left
	n := c.raw.look(g.peeked[:], false)
	for ; n == 0 && g.state.Load() == s && patient(); n = c.raw.look(g.peeked[:], false) {
		shm.Yield() // the other end may need this CPU
	}
	frame := g.peeked[:n]
	if n < headerSize || frame[4] != chunkType || int64(binary.LittleEndian.Uint32(frame)) != int64(n-headerSize) || !g.state.CompareAndSwap(s, s|lent) {
		if n > 0 {
			g.declined = s
		}
		return false
	}
	defer g.state.Store(s)
	// If the socket has failed meanwhile, the frame is cut short.
	f, err := readFrame(bytes.NewReader(frame[:c.raw.look(frame, true)]), maxGleaned, maxGleaned)
	if err == nil {
		err = take(f.Body.(*Chunk))
	}
	if err != nil {
		g.refused.Store(true)
		c.Cut(err)
	}
	c.expectMore()
	return true
}
