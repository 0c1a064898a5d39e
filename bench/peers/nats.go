package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/tickbus/tickbus/bench/internal/rig"
)

// startNATS runs a core server in this process, which is otherwise idle in a run.
func startNATS() (rig.Contender, func(), error) {
	s, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, NoLog: true, MaxPending: 1 << 30})
	if err != nil {
		return rig.Contender{}, nil, err
	}
	if s.Start(); !s.ReadyForConnections(10 * time.Second) {
		s.Shutdown()
		return rig.Contender{}, nil, errors.New("the NATS server did not start")
	}
	return rig.Contender{Command: rig.GoWorker(natsWorkerArg), Address: s.ClientURL(), Unpinned: true}, s.Shutdown, nil
}

// natsPeer publishes on one subject and receives on another.
type natsPeer struct {
	rig.Job
	conn *nats.Conn
	in   *nats.Subscription
	out  string
	body []byte
}

func natsWorker(encoded string) (err error) {
	var p natsPeer
	if err := json.Unmarshal([]byte(encoded), &p.Job); err != nil {
		return err
	}
	if p.conn, err = nats.Connect(p.Address, nats.SyncQueueLen(1<<20)); err != nil {
		return err
	}
	subject := func(leaders bool) string { return fmt.Sprint(filepath.Base(p.Dir), ".", leaders) }
	p.out, p.body = subject(p.Lead), make([]byte, p.Size)
	if p.in, err = p.conn.SubscribeSync(subject(!p.Lead)); err != nil {
		return err
	}
	if err := errors.Join(p.in.SetPendingLimits(-1, -1), p.conn.Flush()); err != nil {
		return err
	}
	if p.Lead {
		return rig.Serve(p.Job, p.lead)
	}
	return rig.Serve(p.Job, p.follow)
}

func (p *natsPeer) send(n uint64) error {
	rig.Stamp(p.body, n)
	return p.conn.Publish(p.out, p.body)
}

func (p *natsPeer) receive() (uint64, error) {
	m, err := p.in.NextMsg(time.Minute)
	if err != nil {
		return 0, err
	}
	n, whole := rig.Check(m.Data)
	if !whole {
		return 0, errors.New("a message is torn")
	}
	return n, nil
}

func (p *natsPeer) lead(r *rig.Run) (err error) {
	if p.Mode == rig.OneWay {
		return errors.Join(r.Offer(p.Interval, p.send), p.send(rig.Last))
	}
	for n, end := uint64(1), rig.Ticks()+r.Length; err == nil && rig.Ticks() < end; n++ {
		start := rig.Ticks()
		if err = p.send(n); err == nil && p.Mode == rig.RoundTrip {
			_, err = p.receive()
			r.Sample(rig.Ticks() - start)
		}
	}
	return errors.Join(err, p.send(rig.Last))
}

func (p *natsPeer) follow(r *rig.Run) error {
	for start := uint64(0); ; r.Messages++ {
		n, err := p.receive()
		switch {
		case err != nil || n == rig.Last:
			r.Ticks = rig.Ticks() - start
			return err
		case p.Mode == rig.OneWay:
			r.Sample(rig.Ticks() - n)
		case n != r.Messages+1:
			return errors.New("a message is missing")
		case p.Mode == rig.RoundTrip:
			if err := p.send(n); err != nil {
				return err
			}
		case n == 1:
			start = rig.Ticks()
		}
	}
}
