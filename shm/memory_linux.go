package shm

import (
	"errors"
	"fmt"
	"os"

	"github.com/edsrzf/mmap-go"
	"golang.org/x/sys/unix"
)

func (a Access) seals() int {
	const size = unix.F_SEAL_SHRINK | unix.F_SEAL_GROW | unix.F_SEAL_SEAL
	if a == AllWrite {
		return size
	}
	return size | unix.F_SEAL_FUTURE_WRITE
}

// Create makes, maps and seals size bytes, which are sparse until allocated.
// The name shows in /proc/PID/maps.
func Create(name string, size int, access Access) (*Memory, error) {
	fd, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, fmt.Errorf("creating shared memory: %w", err)
	}
	m := &Memory{File: os.NewFile(uintptr(fd), name)}
	if err := unix.Ftruncate(fd, int64(size)); err != nil {
		return nil, errors.Join(fmt.Errorf("sizing shared memory to %d bytes (see ulimit -f): %w", size, err), m.Close())
	}
	if err := m.mapFile(size, mmap.RDWR); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	if _, err := unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, access.seals()); err != nil {
		return nil, errors.Join(fmt.Errorf("sealing shared memory, which needs Linux 5.1: %w", err), m.Close())
	}
	return m, nil
}

// Open checks the seals of another process's memory, and maps it. It takes f
// over, even if it fails.
func Open(f *os.File, access Access) (*Memory, error) {
	m := &Memory{File: f}
	if err := m.open(access); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	return m, nil
}

func (m *Memory) open(access Access) error {
	seals, err := unix.FcntlInt(m.File.Fd(), unix.F_GET_SEALS, 0)
	if err != nil {
		return fmt.Errorf("the descriptor is not sealed memory: %w", err)
	}
	if want := access.seals(); seals&want != want {
		return fmt.Errorf("shared memory has seals %#x, and needs %#x", seals, want)
	}
	var fs unix.Statfs_t
	if err := unix.Fstatfs(int(m.File.Fd()), &fs); err != nil || fs.Type != unix.TMPFS_MAGIC {
		// A hole in hugetlbfs raises SIGBUS when no huge page is free.
		return errors.Join(errors.New("shared memory is not an ordinary memfd"), err)
	}
	info, err := m.File.Stat()
	if err != nil {
		return err
	}
	if access == AllWrite {
		return m.mapFile(int(info.Size()), mmap.RDWR)
	}
	return m.mapFile(int(info.Size()), mmap.RDONLY)
}

func (m *Memory) mapFile(size, protection int) (err error) {
	if m.Bytes, err = mmap.MapRegion(m.File, size, protection, 0, 0); err != nil {
		return fmt.Errorf("mapping %d bytes of shared memory (see ulimit -v): %w", size, err)
	}
	// A core dump would fill the sparse part, while the process's prices still look live.
	_ = unix.Madvise(m.Bytes, unix.MADV_DONTDUMP)
	return nil
}

func (m *Memory) allocateShared(offset, size int) error {
	return retry(func() error { return unix.Fallocate(int(m.File.Fd()), 0, int64(offset), int64(size)) })
}

// Prefault enters an allocated, page-aligned range in this process's page
// tables. Before Linux 5.14 it does nothing, and pages fault on first use.
func (m *Memory) Prefault(offset, size int, forWriting bool) {
	advice := unix.MADV_POPULATE_READ
	if forWriting {
		advice = unix.MADV_POPULATE_WRITE
	}
	_ = unix.Madvise(m.Bytes[offset:offset+size], advice)
}

// retry repeats a system call that a signal interrupted.
func retry(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// Check returns why this process cannot have shared memory, or nil.
func Check() error {
	m, err := Create("tickbus-check", os.Getpagesize(), OneWriter)
	if err != nil {
		return err
	}
	return m.Close()
}
