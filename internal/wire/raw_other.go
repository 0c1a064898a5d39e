//go:build !unix

package wire

import "net"

// rawWriter would write without waiting, which this system has no plain way to do.
type rawWriter struct{}

func newRawWriter(net.Conn) *rawWriter { return nil }
func (*rawWriter) tryWrite([]byte) int { return 0 }
