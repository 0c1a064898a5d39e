//go:build unix && (!linux || race)

package wire

import "syscall"

func read(fd uintptr, buf []byte, flags int) (n int, err error) {
	if flags == 0 { // only Read tells the race detector of the order that a socket gives
		return syscall.Read(int(fd), buf)
	}
	n, _, err = syscall.Recvfrom(int(fd), buf, flags)
	return n, err
}

func write(fd uintptr, bytes []byte) (int, error) { return syscall.Write(int(fd), bytes) }

func setLowWater(fd uintptr, bytes int) {
	_ = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVLOWAT, bytes) // any size is valid
}
