package ringbuf

import "sync/atomic"

// The reader table. Any reader can write anywhere in it.
const (
	offDataBell = 0   // armed by sleeping readers, rung by the writer
	offRoomBell = 128 // armed by a blocked lossless writer, rung by readers
	offSlots    = 256
	slotSize    = 128

	slotPin   = 0  // number of the pinned segment, or 0; read by the writer
	slotHolds = 8  // 1 if a lossless writer waits for this reader
	slotSeq   = 64 // these three are read by monitors only
	slotGaps  = 72
	slotLost  = 80
)

// Slot is one reader's place in the reader table. Its methods may be called
// concurrently.
type Slot struct{ m memory }

// Reset prepares the slot for a new reader. One that holds keeps a lossless
// writer from retiring any segment until it has started.
func (s Slot) Reset(holds bool) {
	s.m.store(slotSeq, 0)
	s.m.store(slotGaps, 0)
	s.m.store(slotLost, 0)
	if holds {
		s.m.store(slotPin, 1)
		s.m.store32(slotHolds, 1)
		return
	}
	s.LetGo()
	s.m.store(slotPin, 0)
}

// LetGo stops a lossless writer from waiting for this reader. The pin stays.
func (s Slot) LetGo() { s.m.store32(slotHolds, 0) }

// Hold makes a lossless writer wait for this reader again.
func (s Slot) Hold() { s.m.store32(slotHolds, 1) }

// Progress returns what the reader last reported: the seq that it had reached,
// how often it was lapped, and how many messages that cost.
func (s Slot) Progress() (seq, gaps, lost uint64) {
	return s.m.load(slotSeq), s.m.load(slotGaps), s.m.load(slotLost)
}

// Bell is a futex word through which sleepers ask to be woken. It is odd while
// armed. Ringing adds one, so a sleeper never mistakes a later request for its own.
type Bell struct{ Word *uint32 }

// Arm asks for a wake-up, and returns the value to wait on. The caller must
// look for work once more before it sleeps.
func (b Bell) Arm() uint32 { return atomic.OrUint32(b.Word, 1) | 1 }

func (b Bell) armed() bool { return atomic.LoadUint32(b.Word)&1 != 0 }

// Ring clears the request and reports whether there was one, in which case the
// caller must wake the word's waiters.
func (b Bell) Ring() bool {
	v := atomic.LoadUint32(b.Word)
	return v&1 != 0 && atomic.CompareAndSwapUint32(b.Word, v, v+1)
}
