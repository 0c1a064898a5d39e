//go:build unix

package wire

import (
	"io"
	"net"
	"os"
	"syscall"
)

// rawSocket reads and writes a plain socket by the quickest calls that the system
// has. One goroutine at a time may read, and one write.
type rawSocket struct {
	conn    syscall.RawConn
	in, out transfer
}

type transfer struct {
	step  func(fd uintptr) (done bool) // made once, so that a transfer does not allocate
	bytes []byte
	n     int
	err   error
	wait  bool
}

func newRawSocket(socket net.Conn) *rawSocket {
	plain, ok := socket.(syscall.Conn)
	if !ok {
		return nil
	}
	conn, err := plain.SyscallConn()
	if err != nil {
		return nil
	}
	s := &rawSocket{conn: conn}
	s.in.step, s.out.step = s.in.read, s.out.write
	return s
}

func (t *transfer) read(fd uintptr) (done bool) {
	for t.n, t.err = read(fd, t.bytes); t.err == syscall.EINTR; {
		t.n, t.err = read(fd, t.bytes)
	}
	return t.err != syscall.EAGAIN
}

func (t *transfer) write(fd uintptr) (done bool) {
	for t.err = nil; t.n < len(t.bytes) && (t.err == nil || t.err == syscall.EINTR); {
		var n int
		n, t.err = write(fd, t.bytes[t.n:])
		t.n += max(n, 0)
	}
	return t.err != syscall.EAGAIN || !t.wait
}

func (s *rawSocket) Read(buf []byte) (int, error) {
	t := &s.in
	t.bytes = buf
	err := s.conn.Read(t.step)
	switch t.bytes = nil; {
	case err != nil:
		return 0, err
	case t.err != nil:
		return 0, os.NewSyscallError("read", t.err)
	case t.n == 0 && len(buf) > 0:
		return 0, io.EOF
	}
	return t.n, nil
}

// write returns how many bytes went: all or an error, if it may wait.
func (s *rawSocket) write(bytes []byte, wait bool) (int, error) {
	t := &s.out
	t.bytes, t.n, t.wait = bytes, 0, wait
	err := s.conn.Write(t.step)
	if t.bytes = nil; err == nil {
		err = t.err
	}
	return t.n, err
}
