package main

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/tickbus/tickbus/client"
	"github.com/tickbus/tickbus/internal/message"
)

// app is what every command has: the global flags, the log, standard output and
// the connection to the bus.
type app struct {
	address        string
	clientName     string
	connectTimeout time.Duration
	remote         remoteFlags

	log *slog.Logger
	out *output
	bus atomic.Pointer[client.Bus]
}

// oneTry is the least time given to connecting, so that a timeout of 0 tries once.
const oneTry = 100 * time.Millisecond

// connect returns the bus, which is closed when the command returns.
func (a *app) connect(cmd *cobra.Command) (*client.Bus, error) {
	ctx, cancel := context.WithTimeout(cmd.Context(), max(a.connectTimeout, oneTry))
	defer cancel()
	options, err := a.remote.options()
	if err != nil {
		return nil, err
	}
	bus, err := client.Connect(ctx, a.address, append(options, client.Name(cmp.Or(a.clientName, cmd.CommandPath())), client.Logger(a.log))...)
	switch {
	case errors.Is(err, client.ErrInvalid):
		return nil, usageError{err}
	case errors.Is(err, context.DeadlineExceeded):
		return nil, message.Errorf(client.ErrNoDistributor, "%s", strings.Replace(err.Error(), context.DeadlineExceeded.Error(), "tried for "+a.connectTimeout.String(), 1))
	case err != nil:
		return nil, err
	}
	a.bus.Store(bus)
	return bus, nil
}

func (a *app) disconnect() {
	if bus := a.bus.Swap(nil); bus != nil {
		_ = bus.Close() // never fails
	}
}
