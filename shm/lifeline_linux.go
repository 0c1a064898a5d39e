package shm

import (
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Lifeline is the read end of a pipe to which nobody writes. It hangs up when
// the holder of the write end closes it or dies.
type Lifeline struct{ File *os.File }

// NewLifeline returns a lifeline and the end that keeps it up.
func NewLifeline() (Lifeline, *os.File, error) {
	var fds [2]int
	// Non-blocking, so that Wait can use Go's poller and needs no thread.
	if err := unix.Pipe2(fds[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
		return Lifeline{}, nil, fmt.Errorf("creating a pipe: %w", err)
	}
	return Lifeline{os.NewFile(uintptr(fds[0]), "lifeline")}, os.NewFile(uintptr(fds[1]), "lifeline"), nil
}

// Check refuses a descriptor that is not a pipe.
func (l Lifeline) Check() error {
	info, err := l.File.Stat()
	if err == nil && info.Mode()&os.ModeNamedPipe == 0 {
		return errors.New("the lifeline is not a pipe")
	}
	return err
}

// HungUp reports whether the other end is gone. It is false after File is closed.
func (l Lifeline) HungUp() (gone bool) {
	if conn, err := l.File.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) { gone = hungUp(fd) })
	}
	return gone
}

// Wait returns true once the other end is gone, or false once File is closed.
func (l Lifeline) Wait() bool {
	conn, err := l.File.SyscallConn()
	if err != nil {
		return false
	}
	for conn.Read(hungUp) != nil {
		if conn.Control(func(uintptr) {}) != nil {
			return false
		}
		// Readers share O_NONBLOCK. If one cleared it, Go's poller does not
		// have the pipe, and asking at intervals is what is left.
		time.Sleep(5 * time.Millisecond)
	}
	return true
}

func hungUp(fd uintptr) bool {
	fds := []unix.PollFd{{Fd: int32(fd)}}
	err := retry(func() error {
		_, err := unix.Poll(fds, 0)
		return err
	})
	return err == nil && fds[0].Revents&unix.POLLHUP != 0
}
