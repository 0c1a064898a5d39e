//go:build !unix

package wire

import (
	"errors"
	"net"
)

// rawSocket would write without waiting, which this system has no plain way to do.
type rawSocket struct {
	gleaning
	canHush bool
}

func newRawSocket(net.Conn) *rawSocket             { return nil }
func (*rawSocket) Read([]byte) (int, error)        { return 0, errors.ErrUnsupported }
func (*rawSocket) write([]byte, bool) (int, error) { return 0, errors.ErrUnsupported }
func (*rawSocket) look([]byte, bool) int           { return 0 }
func (*rawSocket) wakeFor(int)                     {}
