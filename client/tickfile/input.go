package tickfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/tickbus/tickbus/internal/message"
)

// input is a window onto a file's bytes, after decompression.
type input struct {
	name   string
	window []byte // read and not yet consumed; a part of buffer
	buffer []byte
	offset int64 // of the window's first byte
	err    error // what follows the window
	source io.Reader

	stored      storedReader
	size        int64    // as stored, or 0
	file        *os.File // nil if the stream is the caller's
	compression string
	release     func()
}

const (
	// bufferSize also bounds a record.
	bufferSize = 256 << 10
	// maxZstdWindow bounds a decoder's memory, as the zstd command does by default.
	maxZstdWindow = 128 << 20
)

// storedReader counts a file's own bytes, and tells its failures from a decompressor's.
type storedReader struct {
	io.Reader
	count  int64
	failed bool
}

func (s *storedReader) Read(p []byte) (int, error) {
	n, err := s.Reader.Read(p)
	s.count += int64(n)
	s.failed = s.failed || err != nil && err != io.EOF
	return n, err
}

func openInput(path string) (*input, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	in, err := newInput(file, path)
	if err != nil {
		_ = file.Close() // err says more
		return nil, err
	}
	in.file = file
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		in.size = info.Size()
	}
	return in, nil
}

func newInput(stream io.Reader, name string) (*input, error) {
	in := &input{name: name, buffer: make([]byte, bufferSize), stored: storedReader{Reader: stream}}
	in.source = &in.stored
	head := in.peek(4)
	switch {
	case in.stored.failed:
		// What was read is given as it is, and then the failure.
	case bytes.HasPrefix(head, []byte("\x1f\x8b")):
		in.compression = "gzip"
		in.source, in.err = gzip.NewReader(in.rewind())
	case isZstd(head):
		in.compression = "zstd"
		// A concurrency of 1 starts no goroutine, and reads no further than asked.
		z, err := zstd.NewReader(in.rewind(), zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		in.source, in.err, in.release = z, nil, z.Close
	}
	return in, nil
}

// isZstd also accepts a skippable frame, with which pzstd starts a file.
func isZstd(head []byte) bool {
	return len(head) >= 4 && (string(head[:4]) == "\x28\xb5\x2f\xfd" || head[0]>>4 == 5 && string(head[1:4]) == "\x2a\x4d\x18")
}

// rewind empties the window, and returns the stored bytes from their start.
func (in *input) rewind() io.Reader {
	head := bytes.Clone(in.window)
	in.window = nil
	return io.MultiReader(bytes.NewReader(head), &in.stored)
}

// peek returns the window, having waited until it holds size bytes if the file has them.
func (in *input) peek(size int) []byte {
	for len(in.window) < size && in.fill() {
	}
	return in.window
}

// fill lengthens the window, and reports false if the file has ended or
// failed, or the buffer is full. It moves the window's bytes.
func (in *input) fill() bool {
	if in.err != nil || len(in.window) == len(in.buffer) {
		return false
	}
	kept := copy(in.buffer, in.window)
	var n int
	for tries := 0; n == 0 && in.err == nil; tries++ {
		if n, in.err = in.source.Read(in.buffer[kept:]); n == 0 && in.err == nil && tries == 100 {
			in.err = io.ErrNoProgress
		}
	}
	in.window = in.buffer[:kept+n]
	return n > 0
}

func (in *input) consume(size int) {
	in.window = in.window[size:]
	in.offset += int64(size)
}

func (in *input) failed() bool { return in.err != nil && in.err != io.EOF }

// failure explains in.err, which is not io.EOF, as met at a place.
func (in *input) failure(place string) error {
	switch {
	case in.compression == "" || in.stored.failed:
		return fmt.Errorf("%s: %w", place, in.err)
	case errors.Is(in.err, io.ErrUnexpectedEOF):
		return damaged(place, "the file is cut: its %s stream stops unfinished after %d bytes", in.compression, in.stored.count)
	case errors.Is(in.err, zstd.ErrWindowSizeExceeded), errors.Is(in.err, zstd.ErrDecoderSizeExceeded):
		return damaged(place, "the zstd stream is damaged, or needs a window over the limit of %s; decompress it first", message.Bytes(maxZstdWindow))
	}
	return damaged(place, "the %s stream is damaged: %v", in.compression, in.err)
}

func damaged(place, format string, args ...any) error {
	return message.Errorf(ErrDamaged, "%s: %s", place, fmt.Sprintf(format, args...))
}

func (in *input) close() (err error) {
	if in.release != nil {
		in.release()
	}
	if in.file != nil {
		err = in.file.Close()
	}
	in.release, in.file = nil, nil
	return err
}
