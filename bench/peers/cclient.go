package main

import (
	"context"
	"fmt"
	"log/slog"
	"os/exec"
	"path/filepath"

	"github.com/tickbus/tickbus/bench/internal/rig"
	"github.com/tickbus/tickbus/distributor"
)

const cClient = "tickbus from C, images"

// enlistCClient builds the library as a user would, and starts a distributor for
// its workers, which has nothing to do during a run.
func enlistCClient(ctx context.Context, r *rig.Rig, dir, source string) (stop func(), err error) {
	library := filepath.Join(dir, "libtickbus.a")
	if output, err := exec.CommandContext(ctx, "make", "-s", "-C", source, "OUT="+dir, library).CombinedOutput(); err != nil {
		return nil, fmt.Errorf("%w: %s", err, output)
	}
	program, err := cPeer{name: "c-client", file: "tickbus.c", flags: []string{"-I", filepath.Join(source, "include"), library, "-pthread"}}.build(ctx, dir)
	if err != nil {
		return nil, err
	}
	bus, err := distributor.Start(distributor.Config{Socket: filepath.Join(dir, "c-bus"), Fresh: true, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return nil, err
	}
	r.Contenders[cClient] = rig.Contender{Command: cWorker("env", "TICKBUS_ADDR="+bus.Addr(), program)}
	return func() { _ = bus.Close() }, nil // the figures are in by then
}
