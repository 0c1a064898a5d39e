//go:build unix

package shm

import "golang.org/x/sys/unix"

func reserve(size int) ([]byte, error) {
	return unix.Mmap(-1, 0, size, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANON)
}

func commit(pages []byte) error { return unix.Mprotect(pages, unix.PROT_READ|unix.PROT_WRITE) }

// unmap also takes what mmap-go has mapped, which it did with unix.Mmap.
func unmap(bytes []byte) error { return unix.Munmap(bytes) }
