//go:build linux && !race

package wire

import (
	"math"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"
)

// These calls never block, so Go's scheduler is not told of them. Telling it wakes
// its monitor thread whenever the process has been idle, which is at each message
// of a quiet stream, and lets that hand the CPU to another thread during a long write.

func read(fd uintptr, buf []byte) (int, error)    { return quickly(syscall.SYS_READ, fd, buf) }
func write(fd uintptr, bytes []byte) (int, error) { return quickly(syscall.SYS_WRITE, fd, bytes) }

// The monitor also preempts goroutines, and sleeps until the next timer. So calls
// are quick only while one is due within its usual time slice.
const timeSlice = 10 * time.Millisecond

var (
	timed      atomic.Bool
	sliceTimer = time.AfterFunc(math.MaxInt64, func() { timed.Store(false) })
)

func quickly(call, fd uintptr, bytes []byte) (int, error) {
	var n uintptr
	var errno syscall.Errno
	if data := unsafe.Pointer(unsafe.SliceData(bytes)); timed.Load() {
		n, _, errno = syscall.RawSyscall(call, fd, uintptr(data), uintptr(len(bytes)))
	} else {
		timed.Store(true)
		sliceTimer.Reset(timeSlice)
		n, _, errno = syscall.Syscall(call, fd, uintptr(data), uintptr(len(bytes)))
	}
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}
