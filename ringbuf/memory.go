package ringbuf

import (
	"sync/atomic"
	"unsafe"
)

// memory is the start of a lane or reader table. Its methods check no bounds:
// an offset is either the writer's own or has been checked by the reader.
type memory struct{ base unsafe.Pointer }

func memoryOf(b []byte) memory { return memory{unsafe.Pointer(unsafe.SliceData(b))} }

func (m memory) aligned() bool        { return uintptr(m.base)%8 == 0 }
func (m memory) at(offset int) memory { return memory{unsafe.Add(m.base, offset)} }

func (m memory) u32(offset int) *uint32 { return (*uint32)(unsafe.Add(m.base, offset)) }
func (m memory) u64(offset int) *uint64 { return (*uint64)(unsafe.Add(m.base, offset)) }

func (m memory) bytes(offset, size int) []byte {
	return unsafe.Slice((*byte)(unsafe.Add(m.base, offset)), size)
}

// copySmall copies 32 to 64 bytes without a call, and reports whether src is such.
func (m memory) copySmall(src []byte) bool {
	last := len(src) - 32
	if uint(last) > 32 {
		return false
	}
	type half struct{ a, b [16]byte }
	from := unsafe.Pointer(unsafe.SliceData(src))
	*(*half)(m.base), *(*half)(unsafe.Add(m.base, last)) = *(*half)(from), *(*half)(unsafe.Add(from, last))
	return true
}

// load and load32 acquire.
func (m memory) load(offset int) uint64   { return atomic.LoadUint64(m.u64(offset)) }
func (m memory) load32(offset int) uint32 { return atomic.LoadUint32(m.u32(offset)) }

// store and store32 release, and no later load passes them.
func (m memory) store(offset int, v uint64)   { atomic.StoreUint64(m.u64(offset), v) }
func (m memory) store32(offset int, v uint32) { atomic.StoreUint32(m.u32(offset), v) }

// prefetchWrite asks for two consecutive cache lines, in a writable state.
//
//go:noescape
func prefetchWrite(p unsafe.Pointer)

// prefetchRun does the same for prefetchSpan bytes.
//
//go:noescape
func prefetchRun(p unsafe.Pointer)

const prefetchSpan = 640

// Pause tells the CPU that its caller is spinning.
func Pause()
