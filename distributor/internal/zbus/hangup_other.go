//go:build !linux

package zbus

import "net"

// hungUp leaves it to the reader to notice.
func hungUp(*net.TCPConn) bool { return false }
