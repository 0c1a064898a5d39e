//go:build !linux

package feedbus

import "net"

func boundRetries(*net.TCPConn) error { return nil }
