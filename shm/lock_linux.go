package shm

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// Reopen returns a new open file description of f, with locks of its own.
func Reopen(f *os.File) (*os.File, error) {
	fd, err := unix.Open(fmt.Sprintf("/proc/self/fd/%d", f.Fd()), unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("reopening shared memory through /proc: %w", err)
	}
	return os.NewFile(uintptr(fd), f.Name()), nil
}

// TryLock takes the numbered lock for f's open file description, and reports
// whether it was free. The kernel drops it once the description has no
// descriptor or mapping left, in any process, and is in no socket.
func TryLock(f *os.File, number int) (bool, error) {
	err := unix.FcntlFlock(f.Fd(), unix.F_OFD_SETLK, lockOf(unix.F_WRLCK, number))
	if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES) {
		return false, nil
	}
	return err == nil, os.NewSyscallError("fcntl", err)
}

// Unlock drops a lock that TryLock took.
func Unlock(f *os.File, number int) error {
	return os.NewSyscallError("fcntl", unix.FcntlFlock(f.Fd(), unix.F_OFD_SETLK, lockOf(unix.F_UNLCK, number)))
}

func lockOf(kind int16, number int) *unix.Flock_t {
	return &unix.Flock_t{Type: kind, Start: int64(number), Len: 1}
}
