package zbus

import (
	"net"

	"golang.org/x/sys/unix"
)

// hungUp reports whether the other end has closed, even behind bytes that are yet to be read.
func hungUp(tcp *net.TCPConn) (gone bool) {
	raw, err := tcp.SyscallConn()
	if err == nil {
		err = raw.Control(func(fd uintptr) {
			watched := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLRDHUP}}
			for {
				if _, err := unix.Poll(watched, 0); err != unix.EINTR {
					break
				}
			}
			gone = watched[0].Revents != 0
		})
	}
	return gone || err != nil
}
