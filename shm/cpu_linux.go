package shm

import (
	"fmt"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

const cpuSetSize = 8 * int(unsafe.Sizeof(unix.CPUSet{}))

// Pin ties the calling goroutine to its thread, and that thread to one CPU,
// until the same goroutine calls unpin.
func Pin(cpu int) (unpin func(), err error) {
	runtime.LockOSThread()
	var before, only unix.CPUSet
	if cpu >= 0 && cpu < cpuSetSize {
		only.Set(cpu)
	}
	if err = unix.SchedGetaffinity(0, &before); err == nil {
		err = unix.SchedSetaffinity(0, &only)
	}
	if err != nil {
		runtime.UnlockOSThread()
		return nil, fmt.Errorf("pinning to CPU %d (this process runs on %v): %w", cpu, CPUs(), err)
	}
	return func() {
		// A thread that stays pinned stays locked, and so ends with its goroutine.
		if unix.SchedSetaffinity(0, &before) == nil {
			runtime.UnlockOSThread()
		}
	}, nil
}

// CPUs returns the CPUs that the calling thread may run on.
func CPUs() (cpus []int) {
	var set unix.CPUSet
	if unix.SchedGetaffinity(0, &set) != nil {
		return nil
	}
	for cpu := range cpuSetSize {
		if set.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return cpus
}

// Yield offers the CPU to another thread.
func Yield() { _, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }
