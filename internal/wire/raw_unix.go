//go:build unix

package wire

import (
	"net"
	"syscall"
)

// rawWriter writes without waiting.
type rawWriter struct {
	conn  syscall.RawConn
	write func(fd uintptr) bool // made once, so that writing does not allocate
	bytes []byte
	n     int
}

func newRawWriter(socket net.Conn) *rawWriter {
	plain, ok := socket.(syscall.Conn)
	if !ok {
		return nil
	}
	conn, err := plain.SyscallConn()
	if err != nil {
		return nil
	}
	w := &rawWriter{conn: conn}
	w.write = func(fd uintptr) bool {
		w.n, _ = syscall.Write(int(fd), w.bytes)
		return true
	}
	return w
}

// tryWrite returns how many bytes went. An ordinary write will meet any error again.
func (w *rawWriter) tryWrite(bytes []byte) int {
	w.bytes, w.n = bytes, 0
	_ = w.conn.Write(w.write)
	w.bytes = nil
	return max(w.n, 0)
}
