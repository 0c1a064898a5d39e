//go:build amd64 && !race

package ringbuf

// release makes earlier stores visible before this one; a later load may pass
// it. On amd64 every store does that, and Go's compiler keeps stores in program
// order, whereas sync/atomic would add a full fence to each commit.
func (m memory) release(offset int, v uint64) { *m.u64(offset) = v }
