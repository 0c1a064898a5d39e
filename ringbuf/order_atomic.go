//go:build !amd64 || race

package ringbuf

// release makes earlier stores visible before this one. The race detector
// needs the atomic form to see that ordering.
func (m memory) release(offset int, v uint64) { m.store(offset, v) }
