package ringbuf

import "sync/atomic"

// Readiness says whether a member of a failover group may be followed.
type Readiness uint32

const (
	// NotReady is how every writer starts.
	NotReady Readiness = iota
	// ReadyAtOnce is ready by its first message, so it has no warm-up to hide.
	ReadyAtOnce
	// ReadyLater is ready after more messages than that.
	ReadyLater
)

// Readiness returns how the writer stands.
func (l *Lane) Readiness() Readiness { return Readiness(l.m.load32(offReadiness)) }

// ReadinessWord returns the futex word that holds the Readiness.
func (l *Lane) ReadinessWord() *uint32 { return l.m.u32(offReadiness) }

// SetReady releases an open batch, and then says that the writer is ready.
func (w *Writer) SetReady() {
	if w.Readiness() != NotReady {
		return
	}
	w.releaseBatch()
	readiness := ReadyLater
	if w.seq <= 1 {
		readiness = ReadyAtOnce
	}
	w.m.store32(offReadiness, uint32(readiness))
	w.host.Wake(w.ReadinessWord())
}

// Beat changes the Pulse. It may be called from any goroutine.
func (w *Writer) Beat() { atomic.AddUint64(w.m.u64(offBeats), 1) }

// Pulse returns a number that changes with each message and each beat.
func (l *Lane) Pulse() uint64 { return l.Seq() + l.m.load(offBeats) }

// LifeWord returns the word that is set aside for the system to mark the
// writer's death in.
func (l *Lane) LifeWord() *uint32 { return l.m.u32(offLife) }
