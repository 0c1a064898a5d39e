package shm

import (
	"errors"
	"fmt"
	"os"

	"github.com/edsrzf/mmap-go"
)

// Memory is a mapped memfd whose size is sealed, so touching it never raises
// SIGBUS for truncation.
type Memory struct {
	// File is nil if the memory is Private.
	File *os.File
	// Bytes is valid until Close.
	Bytes []byte
}

// Access says who may write a Memory.
type Access bool

const (
	// OneWriter memory is writable through its creator's mapping alone.
	OneWriter Access = false
	// AllWrite memory is writable by all who hold its descriptor.
	AllWrite Access = true
)

// Private maps size bytes that no other process can see. They take memory as they are used.
func Private(size int) (*Memory, error) {
	bytes, err := mmap.MapRegion(nil, size, mmap.COPY, mmap.ANON, 0)
	if err != nil {
		return nil, fmt.Errorf("mapping %d bytes of memory (see ulimit -v): %w", size, err)
	}
	return &Memory{Bytes: bytes}, nil
}

// Close unmaps the memory and closes its descriptor.
func (m *Memory) Close() error {
	var err error
	if mapped := mmap.MMap(m.Bytes); mapped != nil {
		m.Bytes = nil
		err = mapped.Unmap()
	}
	if m.File == nil {
		return err
	}
	return errors.Join(err, m.File.Close())
}
