//go:build unix && (!linux || race)

package wire

import "syscall"

func read(fd uintptr, buf []byte) (int, error)    { return syscall.Read(int(fd), buf) }
func write(fd uintptr, bytes []byte) (int, error) { return syscall.Write(int(fd), bytes) }
