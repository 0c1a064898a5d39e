package shm

import (
	"os"
	"unsafe"

	"golang.org/x/sys/windows"
)

// reserve takes only addresses. A file mapping, as mmap-go makes, would count
// against the system's commit limit in full, and a lane is over 1 GiB.
func reserve(size int) ([]byte, error) {
	start, err := windows.VirtualAlloc(0, uintptr(size), windows.MEM_RESERVE, windows.PAGE_NOACCESS)
	if err != nil {
		return nil, os.NewSyscallError("VirtualAlloc", err)
	}
	return unsafe.Slice((*byte)(unsafe.Add(nil, start)), size), nil
}

func commit(pages []byte) error {
	_, err := windows.VirtualAlloc(address(pages), uintptr(len(pages)), windows.MEM_COMMIT, windows.PAGE_READWRITE)
	return os.NewSyscallError("VirtualAlloc", err)
}

func unmap(bytes []byte) error {
	return os.NewSyscallError("VirtualFree", windows.VirtualFree(address(bytes), 0, windows.MEM_RELEASE))
}

func address(bytes []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(bytes))) }
