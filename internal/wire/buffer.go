package wire

import (
	"math/bits"
	"sync"
)

// A busy stream's chunks would be nearly all of a process's garbage, so their
// memory is used again. A class has room for a power of two, and a chunk's header.
const (
	smallestClass = 11
	largestClass  = 16 // MaxChunk
	chunkHeader   = 32
)

var buffers [largestClass + 1]sync.Pool

func class(size int) int { return bits.Len(uint(max(size-chunkHeader-1, 0))) }

// NewBuffer returns size bytes, which may hold leftovers.
func NewBuffer(size int) []byte {
	c := class(size)
	if c < smallestClass || c > largestClass {
		return make([]byte, size)
	}
	if buf, ok := buffers[c].Get().(*[]byte); ok {
		return (*buf)[:size]
	}
	return make([]byte, size, 1<<c+chunkHeader)
}

// FreeBuffer takes back what NewBuffer returned, once nothing refers to it.
func FreeBuffer(buf []byte) {
	if c := class(cap(buf)); c >= smallestClass && c <= largestClass && cap(buf) == 1<<c+chunkHeader {
		kept := buf
		buffers[c].Put(&kept)
	}
}
