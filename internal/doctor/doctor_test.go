package doctor

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/tickbus/tickbus/client"
)

func limits(files, space, size any) string {
	return fmt.Sprintf(`Limit                     Soft Limit           Hard Limit           Units
Max file size             %-20v unlimited            bytes
Max core file size        0                    unlimited            bytes
Max open files            %-20v 1048576              files
Max address space         %-20v unlimited            bytes
`, size, files, space)
}

// fakeHost is a tuned host, with a bus at /run/bus/sock.
type fakeHost struct {
	Host
	Answer
	files fstest.MapFS
}

func newFakeHost() *fakeHost {
	works := func() error { return nil }
	h := &fakeHost{files: fstest.MapFS{"run/bus": {Mode: fs.ModeDir | 0o755}, "run/bus/sock": {Mode: fs.ModeSocket | 0o660}}}
	h.Host = Host{h.files, works, works, works, works}
	h.Answer = Answer{Expected: true, Status: &client.BusStatus{Version: "v1", Links: []client.LinkStatus{{Up: true}}}, Transport: "shm", Release: "v1"}
	for path, text := range map[string]string{
		"proc/self/fd/0":                       "",
		"proc/self/limits":                     limits(65536, "unlimited", "unlimited"),
		"proc/self/cgroup":                     "1:cpu:/\n0::/a/b",
		"sys/fs/cgroup/a/b/cpu.max":            "max 100000",
		"sys/fs/cgroup/cpu/cpu.cfs_quota_us":   "-1",
		"sys/fs/cgroup/cpu/cpu.cfs_period_us":  "100000",
		clocks + "current_clocksource":         "tsc",
		clocks + "available_clocksource":       "tsc hpet",
		cpus + "cpu0/cpufreq/scaling_governor": "performance",
		cpus + "cpu1/cpufreq/scaling_governor": "performance",
		cpus + "isolated":                      "2-3",
		cpus + "nohz_full":                     "2-3",
	} {
		file(path, text)(h)
	}
	return h
}

func file(path, text string) func(*fakeHost) {
	return func(h *fakeHost) { h.files[path] = &fstest.MapFile{Data: []byte(text + "\n")} }
}

func mode(path string, m fs.FileMode) func(*fakeHost) {
	return func(h *fakeHost) { h.files[path].Mode = m }
}

// troubles returns the findings that are not OK.
func (h *fakeHost) troubles() []Finding {
	all := slices.Concat(h.Host.Check(), h.Socket("/run/bus/sock"), h.Answer.Check())
	return slices.DeleteFunc(all, func(f Finding) bool { return f.Level == OK })
}

func TestEachCheckFindsItsOwnTrouble(t *testing.T) {
	if found := newFakeHost().troubles(); len(found) > 0 {
		t.Fatalf("a tuned host has %v", found)
	}
	fails := func() error { return errors.New("ENOSYS") }
	for _, c := range []struct {
		spoil func(*fakeHost)
		check string
		level Level
		says  string
	}{
		{func(h *fakeHost) { h.Files = nil }, "kernel", Note, "not Linux"},
		{func(h *fakeHost) { delete(h.files, "proc/self/fd/0") }, "proc", Fault, "mount -t proc"},
		{func(h *fakeHost) { h.SealedMemory = fails }, "sealed-memory", Fault, "ENOSYS"},
		{func(h *fakeHost) { h.Locks = fails }, "ofd-locks", Fault, "slots"},
		{func(h *fakeHost) { h.Prefault = fails }, "prefault", Warning, "5.14"},
		{func(h *fakeHost) { h.WaitMany = fails }, "futex-waitv", Warning, "5.16"},
		{file("proc/self/limits", limits(1024, "unlimited", "unlimited")), "descriptors", Warning, "1,024"},
		{file("proc/self/limits", limits(20, "unlimited", "unlimited")), "descriptors", Fault, "LimitNOFILE"},
		{file("proc/self/limits", limits("?", "unlimited", "unlimited")), "descriptors", Note, "ulimit -a"},
		{file("proc/self/limits", limits(65536, 8*gib, 2*gib)), "address-space", Warning, "5 lanes"},
		{file("proc/self/limits", limits(65536, gib, "unlimited")), "address-space", Fault, "ulimit -v"},
		{file("proc/self/limits", limits(65536, 1024*gib, 1<<20)), "file-size", Fault, "ulimit -f"},
		{file(clocks+"current_clocksource", "hpet"), "clock-source", Warning, "echo tsc"},
		{file(clocks+"current_clocksource", "kvm-clock"), "clock-source", Note, "kvm-clock"},
		{file(cpus+"cpu1/cpufreq/scaling_governor", "powersave"), "cpu-governor", Warning, "powersave on 1 of 2"},
		{file(cpus+"isolated", ""), "cpu-isolation", Note, "isolcpus="},
		{file(cpus+"nohz_full", "  (null)"), "cpu-isolation", Note, "nohz_full=2-3"},
		{file("sys/fs/cgroup/a/cpu.max", "150000 100000"), "cpu-quota", Warning, "1.5 CPUs"},
		{file("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000"), "cpu-quota", Warning, "0.5 CPUs"},
		{mode("run/bus", fs.ModeDir|0o777), "socket-directory", Fault, "any user"},
		{mode("run/bus", fs.ModeDir|fs.ModeSticky|0o777), "socket-directory", Warning, "while the bus is down"},
		{mode("run/bus", fs.ModeDir|0o775), "socket-directory", Warning, "its group"},
		{mode("run/bus", fs.ModeDir|0o700), "socket", Note, "only its owner can enter"},
		{mode("run/bus/sock", 0o600), "socket", Fault, "not a socket"},
		{mode("run/bus/sock", fs.ModeSocket|0o666), "socket", Note, "any user can connect"},
		{func(h *fakeHost) { h.Err = client.ErrNoDistributor }, "bus", Fault, "firewall"},
		{func(h *fakeHost) { h.Err, h.Expected = client.ErrNoDistributor, false }, "bus", Warning, "tickbus serve"},
		{func(h *fakeHost) { h.Err = fs.ErrPermission }, "bus", Fault, "--socket-group"},
		{func(h *fakeHost) { h.Err = client.ErrDenied }, "bus", Fault, "token"},
		{func(h *fakeHost) { h.Release = "v2" }, "version", Warning, `"v2" and the bus is "v1"`},
		{func(h *fakeHost) { h.Transport = "tls" }, "transport", Note, "tls"},
		{func(h *fakeHost) { h.Status.Links[0] = client.LinkStatus{Error: "refused"} }, "link", Warning, "refused"},
	} {
		h := newFakeHost()
		c.spoil(h)
		got := h.troubles()
		if len(got) != 1 || got[0].Check != c.check || got[0].Level != c.level || got[0].Advice == "" || !strings.Contains(got[0].Found+got[0].Advice, c.says) {
			t.Errorf("want one %s of %s that says %q, and got %v", c.level, c.check, c.says, got)
		}
	}
}
