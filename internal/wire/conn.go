package wire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"github.com/tickbus/tickbus/shm"
)

// Conn carries frames over a Unix socket. Posting never blocks: a peer that
// lets the queue fill, or stalls in the middle of a frame, is cut off.
type Conn struct {
	socket *net.UnixConn
	stall  time.Duration
	wake   chan struct{}
	done   chan struct{} // closed when the writing goroutine has ended

	mu     sync.Mutex
	queue  []encoded
	queued int   // bytes not yet written
	cause  error // why the connection ended
}

type encoded struct {
	bytes []byte
	files []*os.File
}

const (
	// MaxQueued is the bytes waiting for a peer past which it is cut off.
	MaxQueued = 64 << 20
	// farewell is how long Close lets queued frames drain.
	farewell = 100 * time.Millisecond
)

// NewConn takes socket over. If stall is not 0, it is how long the peer may take
// over the rest of a frame that it has begun.
func NewConn(socket *net.UnixConn, stall time.Duration) *Conn {
	c := &Conn{socket: socket, stall: stall, wake: make(chan struct{}, 1), done: make(chan struct{})}
	go c.write()
	return c
}

// Post queues a frame, and takes its files over.
func (c *Conn) Post(f Frame) {
	e := encoded{Encode(f), f.Files}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.queued > MaxQueued {
		c.end(fmt.Errorf("the peer is not reading, and over %d MiB is waiting for it", MaxQueued>>20))
	}
	if c.cause != nil {
		shm.CloseAll(f.Files)
		return
	}
	c.queue, c.queued = append(c.queue, e), c.queued+len(e.bytes)
	c.signal()
}

// Queued returns the bytes that have been posted and not yet written.
func (c *Conn) Queued() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.queued
}

// Cut ends the connection without waiting. Receive returns the first cause.
func (c *Conn) Cut(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.end(cause)
}

// Close ends the connection, and returns once its descriptors are closed.
func (c *Conn) Close() {
	c.Cut(net.ErrClosed)
	<-c.done
}

func (c *Conn) end(cause error) {
	if c.cause == nil {
		c.cause = cause
		_ = c.socket.SetWriteDeadline(time.Now().Add(farewell))
		c.signal()
	}
}

func (c *Conn) signal() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

func (c *Conn) write() {
	defer close(c.done)
	var err error
	for ended := false; !ended; {
		<-c.wake
		c.mu.Lock()
		queue := c.queue
		c.queue, ended = nil, c.cause != nil
		c.mu.Unlock()
		for i, e := range queue {
			if err == nil {
				if err = c.send(e); err != nil {
					// The peer sees the end of the stream and closes. Whatever
					// it has already sent can still be received.
					_ = c.socket.CloseWrite()
				}
			}
			shm.CloseAll(e.files)
			queue[i] = encoded{}
			c.mu.Lock()
			c.queued -= len(e.bytes)
			c.mu.Unlock()
		}
	}
	_ = c.socket.Close()
}

func (c *Conn) send(e encoded) error {
	if len(e.files) > 0 {
		return shm.Send(c.socket, e.bytes, e.files)
	}
	_, err := c.socket.Write(e.bytes)
	return err
}

// Receive returns the next frame, whose body may have at most limit bytes. After
// an error the connection is of no further use.
func (c *Conn) Receive(limit int) (Frame, error) {
	var header [headerSize]byte
	// Reading no further than the header ties descriptors to their frame.
	n, files, err := shm.Receive(c.socket, header[:])
	var f Frame
	if err == nil {
		f, err = c.receiveRest(header[:], n, limit)
	}
	if err != nil {
		shm.CloseAll(files)
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.cause != nil {
			err = c.cause
		}
		return Frame{}, err
	}
	f.Files = files
	return f, nil
}

func (c *Conn) receiveRest(header []byte, have, limit int) (Frame, error) {
	if c.stall != 0 {
		_ = c.socket.SetReadDeadline(time.Now().Add(c.stall))
		defer func() { _ = c.socket.SetReadDeadline(time.Time{}) }()
	}
	f, err := ReadFrame(io.MultiReader(bytes.NewReader(header[:have]), c.socket), limit)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = Errorf(Malformed, "the rest of a frame did not come within %v", c.stall)
	}
	return f, err
}

// ReadFrame reads one frame, without descriptors, from a stream.
func ReadFrame(r io.Reader, limit int) (Frame, error) {
	var header [headerSize]byte
	if n, err := io.ReadFull(r, header[:]); err != nil {
		if errors.Is(err, io.ErrUnexpectedEOF) {
			err = Errorf(Malformed, "the stream ends %d bytes into a frame's header", n)
		}
		return Frame{}, err
	}
	size := int64(binary.LittleEndian.Uint32(header[:]))
	if size > int64(limit) {
		return Frame{}, Errorf(Malformed, "a frame of %d bytes is over the limit of %d; its header is %q", size, limit, header)
	}
	// Memory follows the bytes that come, not the size that is claimed.
	buf, err := io.ReadAll(io.LimitReader(r, size))
	if err != nil {
		return Frame{}, err
	}
	if int64(len(buf)) < size {
		return Frame{}, Errorf(Malformed, "the stream ends %d bytes into a frame of %d", len(buf), size)
	}
	body, err := decode(header[4], buf)
	return Frame{ID: binary.LittleEndian.Uint32(header[8:]), Body: body}, err
}
