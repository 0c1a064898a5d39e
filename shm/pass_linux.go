package shm

import (
	"errors"
	"net"
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// maxFiles is the most descriptors that one Receive takes.
const maxFiles = 8

// Send writes all of data, with files attached to its first byte.
func Send(conn *net.UnixConn, data []byte, files []*os.File) error {
	fds := make([]int, len(files))
	for i, f := range files {
		fds[i] = int(f.Fd())
	}
	n, _, err := conn.WriteMsgUnix(data, unix.UnixRights(fds...), nil)
	runtime.KeepAlive(files)
	if err == nil && n < len(data) {
		_, err = conn.Write(data[n:])
	}
	return err
}

// Receive reads once into buf, and returns the files that came with those
// bytes. The kernel drops any for which this process has no descriptor left.
func Receive(conn *net.UnixConn, buf []byte) (n int, files []*os.File, err error) {
	control := make([]byte, unix.CmsgSpace(4*maxFiles))
	n, controlSize, _, _, err := conn.ReadMsgUnix(buf, control)
	if err != nil {
		return 0, nil, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:controlSize])
	for i := range messages {
		fds, _ := unix.ParseUnixRights(&messages[i]) // other kinds carry no descriptor
		for _, fd := range fds {
			files = append(files, os.NewFile(uintptr(fd), "received"))
		}
	}
	return n, files, err
}

// Dup returns new descriptors for the open file descriptions of files.
func Dup(files ...*os.File) ([]*os.File, error) {
	copies := make([]*os.File, 0, len(files))
	for _, f := range files {
		fd, err := unix.FcntlInt(f.Fd(), unix.F_DUPFD_CLOEXEC, 0)
		if err != nil {
			CloseAll(copies)
			return nil, os.NewSyscallError("dup", err)
		}
		copies = append(copies, os.NewFile(uintptr(fd), f.Name()))
	}
	return copies, nil
}

// Process is who made a connection, as the kernel says.
type Process struct {
	PID      int // 0 if it is in a PID namespace that this one cannot see
	UID, GID int
	Groups   []int
}

// Peer returns the process at the other end of conn.
func Peer(conn *net.UnixConn) (p Process, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return p, err
	}
	var cred *unix.Ucred
	controlErr := raw.Control(func(fd uintptr) {
		cred, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
		p.Groups = peerGroups(fd)
	})
	if err = errors.Join(controlErr, err); err != nil {
		return Process{}, err
	}
	return Process{int(cred.Pid), int(cred.Uid), int(cred.Gid), p.Groups}, nil
}

// peerGroups returns none if the kernel does not say, which gives fewer rights.
func peerGroups(fd uintptr) (groups []int) {
	for ids := make([]uint32, 64); ; {
		size := uint32(4 * len(ids))
		_, _, errno := unix.Syscall6(unix.SYS_GETSOCKOPT, fd, unix.SOL_SOCKET, unix.SO_PEERGROUPS, uintptr(unsafe.Pointer(&ids[0])), uintptr(unsafe.Pointer(&size)), 0)
		if errno == unix.ERANGE && int(size/4) > len(ids) {
			ids = make([]uint32, size/4)
			continue
		}
		for i := 0; errno == 0 && i < int(size/4); i++ {
			groups = append(groups, int(ids[i]))
		}
		return groups
	}
}
