//go:build linux && !race

package wire

import (
	"math"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// These calls never block, so Go's scheduler is not told of them. Telling it wakes
// its monitor thread whenever the process has been idle, which is at each message
// of a quiet stream, and lets that hand the CPU to another thread during a long write.

func read(fd uintptr, buf []byte, flags int) (int, error) {
	return quickly(unix.SYS_RECVFROM, fd, buf, uintptr(flags))
}
func write(fd uintptr, bytes []byte) (int, error) {
	return quickly(unix.SYS_SENDTO, fd, bytes, unix.MSG_NOSIGNAL)
}

func setLowWater(fd uintptr, bytes int) {
	value := int32(bytes)
	_, _, _ = syscall.RawSyscall6(unix.SYS_SETSOCKOPT, fd, unix.SOL_SOCKET, unix.SO_RCVLOWAT, uintptr(unsafe.Pointer(&value)), unsafe.Sizeof(value), 0)
}

// The monitor also preempts goroutines, and sleeps until the next timer. So calls
// are quick only while one is due within its usual time slice.
const timeSlice = 10 * time.Millisecond

var (
	timed      atomic.Bool
	sliceTimer = time.AfterFunc(math.MaxInt64, func() { timed.Store(false) })
)

func quickly(call, fd uintptr, bytes []byte, flags uintptr) (int, error) {
	var n uintptr
	var errno syscall.Errno
	if data := unsafe.Pointer(unsafe.SliceData(bytes)); timed.Load() {
		n, _, errno = syscall.RawSyscall6(call, fd, uintptr(data), uintptr(len(bytes)), flags, 0, 0)
	} else {
		timed.Store(true)
		sliceTimer.Reset(timeSlice)
		n, _, errno = syscall.Syscall6(call, fd, uintptr(data), uintptr(len(bytes)), flags, 0, 0)
	}
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}
