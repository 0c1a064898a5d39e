package shm

import (
	"math"
	"slices"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	futexWait = 0
	futexWake = 1
	futex32   = 2

	maxWaitWords = 128
	// fallbackSleep bounds a sleep that cannot watch every word.
	fallbackSleep = time.Millisecond
)

// Wake wakes all who wait on word, in any process.
func Wake(word *uint32) {
	_, _, _ = unix.RawSyscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), futexWake, math.MaxInt32, 0, 0, 0)
}

// Wait sleeps while *word is value, for at most timeout. It may return early.
func Wait(word *uint32, value uint32, timeout time.Duration) {
	ts := unix.NsecToTimespec(int64(timeout))
	// Not RawSyscall6: the garbage collector would wait for this goroutine.
	_, _, _ = unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), futexWait, uintptr(value), uintptr(unsafe.Pointer(&ts)), 0, 0)
}

// WaitSet sleeps on several words at once. It belongs to one goroutine, and
// allocates only while it grows. The zero value is empty.
type WaitSet struct{ words []waitWord }

// waitWord is the kernel's struct futex_waitv.
type waitWord struct {
	value uint64
	word  *uint32
	flags uint32
	_     uint32
}

var noWaitv atomic.Bool

// Add makes the next Wait end once *word is not value.
func (s *WaitSet) Add(word *uint32, value uint32) {
	s.words = append(s.words, waitWord{value: uint64(value), word: word, flags: futex32})
}

// AddOptional is Add for a word that Wait may ignore if it has too many. Call it last.
func (s *WaitSet) AddOptional(word *uint32, value uint32) {
	if len(s.words) < maxWaitWords {
		s.Add(word, value)
	}
}

// Unchanged reports whether every word still has the value that it was added with.
func (s *WaitSet) Unchanged() bool {
	return !slices.ContainsFunc(s.words, func(w waitWord) bool { return atomic.LoadUint32(w.word) != uint32(w.value) })
}

// Clear empties the set.
func (s *WaitSet) Clear() { s.words = s.words[:0] }

// Wait sleeps until a word changes, for at most timeout. It may return early.
// Words that it cannot watch (those past the 128th; all but the first before
// Linux 5.16) make it return within a millisecond.
func (s *WaitSet) Wait(timeout time.Duration) {
	if noWaitv.Load() {
		Wait(s.words[0].word, uint32(s.words[0].value), min(timeout, fallbackSleep))
		return
	}
	if len(s.words) > maxWaitWords {
		timeout = min(timeout, fallbackSleep)
	}
	var deadline unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &deadline)
	deadline = unix.NsecToTimespec(deadline.Nano() + int64(timeout))
	_, _, errno := unix.Syscall6(unix.SYS_FUTEX_WAITV, uintptr(unsafe.Pointer(&s.words[0])), uintptr(min(len(s.words), maxWaitWords)),
		0, uintptr(unsafe.Pointer(&deadline)), unix.CLOCK_MONOTONIC, 0)
	if errno == unix.ENOSYS || errno == unix.EPERM { // the second from a container's seccomp filter
		noWaitv.Store(true)
	}
}
