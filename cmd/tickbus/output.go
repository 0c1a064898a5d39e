package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"sync"
	"time"
)

// output is standard output. A goroutine writes all that has gathered since its
// last write, so a lone line goes at once and a flood goes in blocks, and a
// command that waits for a full pipe can still be ended by a signal.
type output struct {
	ctx    context.Context
	file   *os.File
	isPipe bool
	end    func() // ends the command, once nothing more can be written

	work, room chan struct{}
	done       chan struct{}

	mu      sync.Mutex
	pending []byte
	closed  bool
	err     error
}

const (
	// maxPendingBytes is where a command starts to wait for its reader.
	maxPendingBytes = 64 << 10
	// atomicPipeBytes is the most that a pipe takes either whole or not at all.
	atomicPipeBytes = 4096
	// drainLimit is how long a reader has to take the last lines after a signal.
	drainLimit = 500 * time.Millisecond
)

func newOutput(ctx context.Context, file *os.File, end func()) *output {
	o := &output{
		ctx: ctx, file: file, end: end,
		work: make(chan struct{}, 1), room: make(chan struct{}, 1), done: make(chan struct{}),
	}
	info, err := file.Stat()
	o.isPipe = err == nil && info.Mode()&os.ModeNamedPipe != 0
	go o.drain()
	return o
}

// write queues whole lines. A failure ends the command, and close returns it.
func (o *output) write(lines []byte) {
	o.mu.Lock()
	if o.err == nil {
		o.pending = append(o.pending, lines...)
	}
	size := len(o.pending)
	o.mu.Unlock()
	if size == len(lines) {
		nudge(o.work)
	}
	if size > maxPendingBytes {
		select {
		case <-o.room:
		case <-o.ctx.Done():
		}
	}
}

func (o *output) printf(format string, args ...any) { o.write(fmt.Appendf(nil, format, args...)) }

func nudge(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (o *output) drain() {
	defer close(o.done)
	var lines []byte
	for closed := false; !closed; {
		<-o.work
		o.mu.Lock()
		lines, o.pending, closed = o.pending, lines[:0], o.closed
		o.mu.Unlock()
		nudge(o.room)
		if err := o.writeLines(lines); err != nil {
			o.mu.Lock()
			o.err = err
			o.mu.Unlock()
			o.end()
			return
		}
	}
}

// writeLines cuts between lines, so that exiting in mid-write leaves no half line in a pipe.
func (o *output) writeLines(lines []byte) error {
	for len(lines) > 0 {
		size := len(lines)
		if o.isPipe && size > atomicPipeBytes {
			if last := bytes.LastIndexByte(lines[:atomicPipeBytes], '\n'); last >= 0 {
				size = last + 1
			} else if first := bytes.IndexByte(lines, '\n'); first >= 0 {
				size = first + 1
			}
		}
		if _, err := o.file.Write(lines[:size]); err != nil {
			return err
		}
		lines = lines[size:]
	}
	return nil
}

// endWithReader ends the command when its pipe's reader goes, even on a quiet feed.
func (o *output) endWithReader() {
	if !o.isPipe {
		return
	}
	go func() {
		if awaitReaderGone() {
			o.end()
		}
	}()
}

// close writes what is left. A reader that has gone is not an error.
func (o *output) close() error {
	o.mu.Lock()
	o.closed = true
	o.mu.Unlock()
	nudge(o.work)
	select {
	case <-o.done:
	case <-o.ctx.Done():
		select {
		case <-o.done:
		case <-time.After(drainLimit):
		}
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if readerGone(o.err) {
		return nil
	}
	return o.err
}
