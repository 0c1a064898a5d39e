package main

import (
	"encoding/json"
	"os"
	"slices"
	"syscall"
	"testing"

	"github.com/tickbus/tickbus/internal/doctor"
)

func TestDoctorFailsOnlyOnAFault(t *testing.T) {
	t.Parallel()
	b := newBus(t)
	var report struct {
		OK       bool
		Findings []doctor.Finding
	}
	b.must(json.Unmarshal([]byte(b.run("doctor", "--json")), &report))
	for _, check := range []string{"proc", "sealed-memory", "ofd-locks", "socket-directory", "socket", "bus", "version", "transport"} {
		if !report.OK || !slices.ContainsFunc(report.Findings, func(f doctor.Finding) bool { return f.Check == check && f.Level == doctor.OK }) {
			t.Errorf("%s is not ok in %v", check, report)
		}
	}
	b.must(os.Chmod(b.dir, 0o777))
	b.contains(b.start("doctor").exits(1), "fault", "socket-directory", "->", "1 fault")
	b.must(os.Chmod(b.dir, 0o700))

	b.server.signal(syscall.SIGTERM).exits(0)
	b.contains(b.start("doctor").exits(1), "no distributor answers at "+b.socket, "tickbus serve")
	unnamed := b.command("doctor")
	unnamed.Env = append(unnamed.Env, "TICKBUS_ADDR=")
	b.contains(unnamed.start().exits(0), "warning", "no distributor answers at "+b.dir, "0 faults")
	b.start("doctor", "--bus", "host:1").exits(2, "tcp://")
}
