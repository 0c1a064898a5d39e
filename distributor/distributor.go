// Package distributor is the tickbus server, for embedding in a program or a
// test. It introduces publishers to subscribers, routes notifications and sends,
// and keeps last values. Messages do not pass through it.
//
// It keeps nothing on disk. If it is killed, local data keeps flowing, and
// clients register with the next one by themselves; last values are lost.
package distributor

import (
	"cmp"
	"errors"
	"log/slog"
	"net"
	"os"
	"sync"
	"time"

	"github.com/tickbus/tickbus/distributor/internal/core"
	"github.com/tickbus/tickbus/internal/message"
	"github.com/tickbus/tickbus/internal/wire"
)

// Distributor is a running server.
type Distributor struct {
	name     string
	log      *slog.Logger
	listener *net.UnixListener
	instance uint64
	graceEnd time.Time
	closing  chan struct{}
	close    sync.Once
	running  sync.WaitGroup // connections and timers
	watching sync.WaitGroup // lifelines

	mu    sync.Mutex // never held while waiting for a client or reading a whole lane
	core  *core.Core
	conns map[*wire.Conn]struct{} // nil once closed
}

// ErrInUse means that a live distributor already has the socket.
var ErrInUse = errors.New("another distributor is running")

// Start listens on the socket, replacing one that a dead distributor left, and
// serves until Close. Clients can connect as soon as it returns.
func Start(config Config) (*Distributor, error) {
	host, _ := os.Hostname() // without one, the last choice below
	d := &Distributor{
		name:     cmp.Or(config.Name, host, "tickbus"),
		log:      cmp.Or(config.Logger, slog.Default()),
		instance: wire.RandomID(),
		closing:  make(chan struct{}),
		conns:    map[*wire.Conn]struct{}{},
	}
	err := message.CheckName("bus", d.name)
	if err != nil {
		return nil, err
	}
	if d.listener, err = listen(config.Socket, config.SocketGroup); err != nil {
		return nil, err
	}
	if !config.Fresh {
		d.graceEnd = time.Now().Add(wire.ReturnGrace)
	}
	d.core = core.New(d.instance)
	d.running.Go(d.accept)
	d.running.Go(d.tick)
	return d, nil
}

// Addr returns the address to give client.Connect.
func (d *Distributor) Addr() string { return d.listener.Addr().String() }

// Close disconnects the clients, removes the socket and frees everything. Their
// publishers and subscribers carry on.
func (d *Distributor) Close() (err error) {
	d.close.Do(func() {
		close(d.closing)
		err = d.listener.Close()
		d.mu.Lock()
		conns := d.conns
		d.conns = nil
		d.mu.Unlock()
		for conn := range conns {
			conn.Cut(net.ErrClosed)
		}
		d.running.Wait()
		d.dropLanes()
	})
	return err
}

func (d *Distributor) accept() {
	var lastErr string
	for {
		socket, err := d.listener.AcceptUnix()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil { // out of descriptors, most likely, which may pass
			if err.Error() != lastErr {
				d.log.Error("cannot accept a client", "error", err)
			}
			lastErr = err.Error()
			time.Sleep(20 * time.Millisecond)
			continue
		}
		lastErr = ""
		d.running.Go(func() { d.serve(socket) })
	}
}

func (d *Distributor) tick() {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for {
		select {
		case <-d.closing:
			return
		case <-ticker.C:
			d.mu.Lock()
			d.core.Tick(time.Now())
			d.mu.Unlock()
		}
	}
}
