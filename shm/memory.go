package shm

import (
	"errors"
	"fmt"
	"os"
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

// Private reserves size bytes that no other process can see. Touching a range
// before it is allocated is a crash: Windows needs that, and the others do the
// same so that their tests show it.
func Private(size int) (*Memory, error) {
	bytes, err := reserve(size)
	if err != nil {
		return nil, fmt.Errorf("mapping %d bytes of memory (see ulimit -v): %w", size, err)
	}
	return &Memory{Bytes: bytes}, nil
}

// Allocate puts pages behind a range, so that a lack of memory is an error now
// and not a signal later. A reader of OneWriter memory may call it too.
func (m *Memory) Allocate(offset, size int) error {
	if m.File == nil {
		if err := commit(m.Bytes[offset&^(os.Getpagesize()-1) : offset+size]); err != nil {
			return fmt.Errorf("allocating %d bytes of memory: %w", size, err)
		}
	} else if err := m.allocateShared(offset, size); err != nil {
		return fmt.Errorf("allocating %d bytes of shared memory: %w", size, err)
	}
	return nil
}

// Close unmaps the memory and closes its descriptor.
func (m *Memory) Close() error {
	var err error
	if mapped := m.Bytes; mapped != nil {
		m.Bytes = nil
		err = unmap(mapped)
	}
	if m.File == nil {
		return err
	}
	return errors.Join(err, m.File.Close())
}

// CloseAll closes descriptors that hold no unwritten data.
func CloseAll(files []*os.File) {
	for _, f := range files {
		_ = f.Close()
	}
}
