// Package zbus serves the bus's queues to zbus clients and to curl, as
// docs/zbus.md says. It has HTTP's framing, but replies are matched by id and some
// requests have none, so each connection has a reader and a writer of its own.
//
// It keeps nothing. After a crash, a message that was being written comes again.
package zbus

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tickbus/tickbus/distributor/internal/access"
	"github.com/tickbus/tickbus/distributor/internal/port"
	"github.com/tickbus/tickbus/distributor/internal/web"
	"github.com/tickbus/tickbus/internal/wire"
)

// Bus is what the listener needs of its distributor.
type Bus struct {
	Open port.Opener
	// These return what is in effect now.
	Policy func() *access.Policy
	Sites  func() web.Sites
	Tracker
	// TLS is nil for plain TCP.
	TLS *tls.Config
	// Warn logs what a client has caused and may not hear of.
	Warn func(what string, client wire.ClientInfo, reason error)
}

// limits are those that tests lower.
type limits struct {
	connections int
	head        time.Duration // for a request's, and for a TLS handshake
	slow        time.Duration // for a body, and for a connection to go without an identity
	stall       time.Duration // for the write of one piece
}

var defaults = limits{connections: 1024, head: 10 * time.Second, slow: 30 * time.Second, stall: 10 * time.Second}

// Server serves one listener.
type Server struct {
	Bus
	limits
	listener net.Listener
	life     context.Context
	end      context.CancelFunc
	running  sync.WaitGroup

	subscribers atomic.Int32 // of the tracker
}

// Serve takes a TCP listener over.
func Serve(listener net.Listener, bus Bus) *Server {
	s := &Server{Bus: bus, limits: defaults, listener: listener}
	s.life, s.end = context.WithCancel(context.Background())
	s.running.Go(s.accept)
	s.running.Go(s.announce)
	return s
}

// Close returns once every connection has ended.
func (s *Server) Close() {
	s.end()
	_ = s.listener.Close() // it is going anyway
	s.running.Wait()
}

func (s *Server) accept() {
	places := make(chan struct{}, s.connections)
	for {
		socket, err := s.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil { // out of descriptors, most likely, which may pass
			s.Warn("cannot accept a zbus client", wire.ClientInfo{Address: s.listener.Addr().String()}, err)
			time.Sleep(100 * time.Millisecond)
			continue
		}
		select {
		case places <- struct{}{}:
			s.running.Go(func() {
				s.serve(socket.(*net.TCPConn))
				<-places
			})
		default:
			s.turnAway(socket)
		}
	}
}

// turnAway does not wait: a new socket has room for the reply.
func (s *Server) turnAway(socket net.Conn) {
	err := refusef(http.StatusServiceUnavailable, "the zbus listener has reached its limit of %d connections", s.connections)
	s.Warn("cut a client off", clientInfo(socket), err)
	if s.TLS == nil {
		_, _ = socket.Write((&request{last: true}).failure(err).appendTo(nil)) // it is closed either way
	}
	_ = socket.Close()
}

func clientInfo(socket net.Conn) wire.ClientInfo {
	return wire.ClientInfo{Name: "zbus", Transport: "zbus", Address: socket.RemoteAddr().String(), Identity: "nobody"}
}
