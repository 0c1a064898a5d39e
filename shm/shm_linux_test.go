package shm

import (
	"net"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func create(t *testing.T, access Access) *Memory {
	m := must(Create("test", 1<<20, access))
	t.Cleanup(func() { must(0, m.Close()) })
	return m
}

func TestMemoryIsLeftOutOfACoreDump(t *testing.T) {
	create(t, OneWriter)
	found := regexp.MustCompile(`(?s)memfd:test.*?(VmFlags:[^\n]*)`).FindSubmatch(must(os.ReadFile("/proc/self/smaps")))
	if found == nil || !strings.Contains(string(found[1]), " dd") {
		t.Errorf("the mapping is %q", found)
	}
}

func TestAReaderCanAllocateButNotChangeAWritersMemory(t *testing.T) {
	writer := create(t, OneWriter)
	reader := must(Open(must(Reopen(writer.File)), OneWriter))
	defer func() { must(0, reader.Close()) }()
	must(0, reader.Allocate(0, 8192))
	if writer.Bytes[5] = 42; reader.Bytes[5] != 42 {
		t.Error("the reader does not see the write")
	}
	fd := int(reader.File.Fd())
	_, mapErr := unix.Mmap(fd, 0, 4096, unix.PROT_WRITE, unix.MAP_SHARED)
	_, writeErr := reader.File.WriteAt([]byte{1}, 5)
	for what, err := range map[string]error{
		"mmap": mapErr, "write": writeErr,
		"mprotect": unix.Mprotect(reader.Bytes, unix.PROT_WRITE),
		"truncate": reader.File.Truncate(0),
		"punch":    unix.Fallocate(fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 0, 4096),
	} {
		if err == nil {
			t.Errorf("%s was allowed", what)
		}
	}
}

func TestMemoryThatOthersCanWriteIsNotTakenForAWriters(t *testing.T) {
	if _, err := Open(must(Reopen(create(t, AllWrite).File)), OneWriter); err == nil || !strings.Contains(err.Error(), "seals") {
		t.Errorf("got %v", err)
	}
}

func TestALockLastsWhileItsDescriptorIsInFlight(t *testing.T) {
	m := create(t, AllWrite)
	var ends [2]*net.UnixConn
	for i, fd := range must(unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)) {
		f := os.NewFile(uintptr(fd), "socket")
		ends[i] = must(net.FileConn(f)).(*net.UnixConn)
		t.Cleanup(func() { _, _ = f.Close(), ends[i].Close() })
	}
	holder := must(Reopen(m.File))
	must(TryLock(holder, 3))
	must(0, Send(ends[0], []byte("x"), []*os.File{holder}))
	must(0, holder.Close())
	if must(TryLock(m.File, 3)) || !must(TryLock(m.File, 4)) {
		t.Fatal("lock 3 should be held, and 4 free")
	}
	_, files, err := Receive(ends[1], make([]byte, 1))
	must(0, err)
	if flags := must(unix.FcntlInt(files[0].Fd(), unix.F_GETFD, 0)); flags&unix.FD_CLOEXEC == 0 {
		t.Error("a child would inherit a received descriptor")
	}
	if CloseAll(files); !must(TryLock(m.File, 3)) {
		t.Error("the lock outlived its last descriptor")
	}
}

func TestALifelineHangsUpAlsoIfAReaderMadeItBlocking(t *testing.T) {
	for _, nonBlocking := range []bool{true, false} {
		line, alive, err := NewLifeline()
		must(0, err)
		must(0, unix.SetNonblock(int(line.File.Fd()), nonBlocking))
		copies := must(Dup(line.File, line.File))
		waited, abandoned := make(chan bool), make(chan bool)
		go func() { waited <- Lifeline{copies[0]}.Wait() }()
		go func() { abandoned <- Lifeline{copies[1]}.Wait() }()
		if must(0, copies[1].Close()); <-abandoned || line.HungUp() {
			t.Error("hung up too soon")
		}
		if must(0, alive.Close()); !<-waited || !line.HungUp() {
			t.Error("did not hang up")
		}
		CloseAll([]*os.File{line.File, copies[0]})
	}
}

func TestAWaitSetWakesOnItsLastWord(t *testing.T) {
	defer noWaitv.Store(false)
	for _, count := range []int{1, 128, 200} {
		for _, fallback := range []bool{false, true} {
			noWaitv.Store(fallback)
			words := make([]uint32, count)
			var set WaitSet
			for i := range words {
				set.Add(&words[i], 0)
			}
			last := &words[count-1]
			time.AfterFunc(5*time.Millisecond, func() {
				atomic.StoreUint32(last, 1)
				Wake(last)
			})
			for waits := 0; atomic.LoadUint32(last) == 0; waits++ {
				if set.Wait(time.Hour); waits > 20_000 {
					t.Fatal("Wait does not sleep")
				}
			}
		}
	}
}

func TestPinning(t *testing.T) {
	all := CPUs()
	unpin := must(Pin(all[0]))
	pinned := CPUs()
	if unpin(); !slices.Equal(pinned, all[:1]) || !slices.Equal(CPUs(), all) {
		t.Errorf("pinned to %v of %v, and now on %v", pinned, all, CPUs())
	}
	if _, err := Pin(1 << 20); err == nil || !strings.Contains(err.Error(), "CPU 1048576") {
		t.Errorf("got %v", err)
	}
}
