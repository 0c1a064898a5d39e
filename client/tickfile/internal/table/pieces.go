package table

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"slices"

	"github.com/tickbus/tickbus/internal/message"
)

// pieces cuts text into lines, or into the values of JSON, and keeps those that
// have been looked at and not yet dropped. It reads no further than it is asked.
type pieces struct {
	scanner *bufio.Scanner
	text    *failures
	json    bool
	framer  framer
	queue   []piece
	first   int // the index in queue of the next piece
	line    int // where the scanner is
	start   int // the line of its last piece
	afterCR bool
	unended bool
}

type piece struct {
	text    []byte
	line    int
	unended bool
}

const (
	maxPiece      = 256 << 10
	byteOrderMark = "\xef\xbb\xbf"
)

// failures tells a failure to read from the end, which to a bufio.SplitFunc are the same.
type failures struct {
	io.Reader
	err error
}

func (f *failures) Read(p []byte) (n int, err error) {
	if n, err = f.Reader.Read(p); err != io.EOF {
		f.err = err
	}
	return n, err
}

func newPieces(text io.Reader) *pieces {
	p := &pieces{text: &failures{Reader: text}, line: 1}
	buffered := bufio.NewReader(p.text)
	if head, _ := buffered.Peek(len(byteOrderMark)); string(head) == byteOrderMark {
		_, _ = buffered.Discard(len(head)) // they are in the buffer
	}
	p.json, p.framer.inArray = startsJSON(buffered)
	p.scanner = bufio.NewScanner(buffered)
	p.scanner.Buffer(make([]byte, 64<<10), maxPiece)
	p.scanner.Split(p.splitLine)
	if p.json {
		p.scanner.Split(p.splitValue)
	}
	return p
}

// at returns the piece so far ahead, or io.EOF. Its text is good until it is dropped.
func (p *pieces) at(ahead int) (piece, error) {
	for p.first+ahead >= len(p.queue) {
		if !p.scanner.Scan() {
			err := p.scanner.Err()
			switch {
			case errors.Is(err, bufio.ErrTooLong) && p.json:
				err = message.Errorf(ErrBroken, "a JSON value is over the limit of %s; a table is an array of rows, or has one row a line", message.Bytes(maxPiece))
			case errors.Is(err, bufio.ErrTooLong):
				err = message.Errorf(ErrBroken, "the line is over the limit of %s", message.Bytes(maxPiece))
			case err == nil && p.framer.inArray:
				err = message.Errorf(ErrBroken, "the file is cut: its JSON array is not closed")
			case err == nil:
				err = io.EOF
			}
			return piece{line: p.line}, err
		}
		p.queue = slices.Grow(p.queue, 1)[:len(p.queue)+1]
		last := &p.queue[len(p.queue)-1]
		*last = piece{append(last.text[:0], p.scanner.Bytes()...), p.start, p.unended}
	}
	return p.queue[p.first+ahead], nil
}

// drop forgets so many pieces, and keeps their memory for others.
func (p *pieces) drop(count int) {
	p.first += count
	if left := len(p.queue) - p.first; left <= p.first {
		for i := range left {
			p.queue[i], p.queue[p.first+i] = p.queue[p.first+i], p.queue[i]
		}
		p.queue, p.first = p.queue[:left], 0
	}
}

func (p *pieces) splitLine(data []byte, atEnd bool) (advance int, line []byte, err error) {
	if p.afterCR && len(data) > 0 && data[0] == '\n' {
		advance, data = 1, data[1:]
	}
	p.afterCR = p.afterCR && advance+len(data) == 0
	end := LineEnd(data)
	switch {
	case end >= 0:
		p.afterCR, p.start = data[end] == '\r', p.line
		p.line++
		return advance + end + 1, data[:end], nil
	case atEnd && len(data) > 0 && p.text.err == nil:
		p.unended, p.start = true, p.line
		return advance + len(data), data, nil
	}
	return advance, nil, nil
}

// LineEnd returns the index of the first CR or LF, or -1. It searches in short
// stretches, since a file may have none of one of them.
func LineEnd(text []byte) int {
	const stretch = 512
	for from := 0; from < len(text); from += stretch {
		part := text[from:min(from+stretch, len(text))]
		lf := bytes.IndexByte(part, '\n')
		if lf >= 0 {
			part = part[:lf]
		}
		if cr := bytes.IndexByte(part, '\r'); cr >= 0 {
			return from + cr
		}
		if lf >= 0 {
			return from + lf
		}
	}
	return -1
}
