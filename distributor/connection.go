package distributor

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/tickbus/tickbus/distributor/internal/core"
	"github.com/tickbus/tickbus/internal/message"
	"github.com/tickbus/tickbus/internal/wire"
	"github.com/tickbus/tickbus/shm"
)

const (
	// stallTimeout is how long a client may take over its hello, or over the
	// rest of a frame that it has begun.
	stallTimeout = 5 * time.Second
	// maxConnections leaves room beyond the clients for those being refused or replaced.
	maxConnections = core.MaxClients + 256
)

// peer is a connection, as the core sees it.
type peer struct{ *wire.Conn }

func (p peer) Push(body wire.Body, files []*os.File) { p.Post(wire.Frame{Body: body, Files: files}) }
func (p peer) Congested() bool                       { return p.Queued() > wire.MaxQueued/2 }

// serve answers one client's requests, in order, until its connection ends.
func (d *Distributor) serve(socket *net.UnixConn) {
	var info wire.ClientInfo
	info.PID, _, _ = shm.Peer(socket) // only for showing
	conn := wire.NewConn(socket, stallTimeout)
	defer conn.Close()
	if !d.track(conn) {
		return
	}
	client, err := d.greet(conn, &info)
	for err == nil {
		var f wire.Frame
		if f, err = conn.Receive(wire.MaxRequest); err == nil {
			reply, failure := d.answer(client, f)
			if failure != nil {
				reply = wire.ErrorOf(failure)
			}
			if f.ID != 0 {
				conn.Post(wire.Frame{ID: f.ID, Body: reply})
			}
		}
	}
	if !errors.Is(err, io.EOF) && !errors.Is(err, net.ErrClosed) && !errors.Is(err, syscall.ECONNRESET) {
		d.log.Warn("cut a client off", "name", info.Name, "pid", info.PID, "reason", err)
		conn.Post(wire.Frame{Body: wire.ErrorOf(err)})
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.conns, conn)
	if client != nil {
		d.core.Disconnect(client)
	}
}

func (d *Distributor) track(conn *wire.Conn) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.conns == nil {
		return false
	}
	if len(d.conns) >= maxConnections {
		conn.Post(wire.Frame{Body: wire.Errorf(wire.Limit, "the bus has reached its limit of %d clients", core.MaxClients)})
		return false
	}
	d.conns[conn] = struct{}{}
	return true
}

func (d *Distributor) greet(conn *wire.Conn, info *wire.ClientInfo) (*core.Client, error) {
	timer := time.AfterFunc(stallTimeout, func() {
		late := wire.Errorf(wire.Malformed, "no hello came within %v", stallTimeout)
		conn.Post(wire.Frame{Body: late})
		conn.Cut(late)
	})
	f, err := conn.Receive(wire.MaxHello)
	timer.Stop()
	if err != nil {
		return nil, err
	}
	shm.CloseAll(f.Files)
	hello, ok := f.Body.(*wire.Hello)
	switch {
	case !ok || hello.Magic != wire.Magic:
		return nil, wire.Errorf(wire.Malformed, "the first frame is not a tickbus hello")
	case hello.MinVersion > wire.Version || hello.MaxVersion < wire.Version:
		return nil, wire.Errorf(wire.Unsupported, "the client speaks protocol versions %d to %d and the distributor speaks %d; upgrade the older side",
			hello.MinVersion, hello.MaxVersion, wire.Version)
	case len(hello.Secret) < wire.MinSecret:
		return nil, wire.Errorf(wire.Invalid, "a secret of %d bytes is under the least of %d", len(hello.Secret), wire.MinSecret)
	}
	if err := message.CheckName("client", hello.Name); err != nil {
		return nil, err
	}
	info.Client, info.Name = wire.ClientID(hello.Secret), hello.Name
	d.mu.Lock()
	defer d.mu.Unlock()
	client, err := d.core.Connect(*info, peer{conn})
	if err == nil {
		conn.Post(wire.Frame{ID: f.ID, Body: &wire.Welcome{Version: wire.Version, Instance: d.instance}})
	}
	return client, err
}
