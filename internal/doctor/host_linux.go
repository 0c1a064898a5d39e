package doctor

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/tickbus/tickbus/shm"
)

// ThisHost returns the host that the process runs on.
func ThisHost() Host {
	return Host{Files: os.DirFS("/"), SealedMemory: shm.Check, Locks: tryLocks, Prefault: tryPrefault, WaitMany: tryWaitMany}
}

// tryLocks checks that two descriptions in one process exclude each other.
func tryLocks() error {
	m, err := shm.Create("tickbus-doctor", os.Getpagesize(), shm.AllWrite)
	if err != nil {
		return err
	}
	defer func() { _ = m.Close() }() // nothing was written
	other, err := shm.Reopen(m.File)
	if err != nil {
		return err
	}
	defer func() { _ = other.Close() }()
	first, err := shm.TryLock(m.File, 0)
	if err != nil {
		return err
	}
	second, err := shm.TryLock(other, 0)
	if err == nil && (!first || second) {
		return errors.New("a lock does not keep another description out")
	}
	return err
}

func tryPrefault() error {
	page, err := unix.Mmap(-1, 0, os.Getpagesize(), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_ANON)
	if err != nil {
		return os.NewSyscallError("mmap", err)
	}
	return errors.Join(os.NewSyscallError("madvise", unix.Madvise(page, unix.MADV_POPULATE_WRITE)), unix.Munmap(page))
}

// tryWaitMany waits on no words, which a kernel that has the call finds invalid.
func tryWaitMany() error {
	if _, _, errno := unix.Syscall6(unix.SYS_FUTEX_WAITV, 0, 0, 0, 0, 0, 0); errno != 0 && errno != unix.EINVAL {
		return os.NewSyscallError("futex_waitv", errno)
	}
	return nil
}
