package cluster

import (
	"encoding/json"

	"github.com/nats-io/nats.go"

	"github.com/tickbus/tickbus/distributor/internal/jet"
)

// crier sends what is not stored, and what the next of its kind makes up for if it
// is lost. Whoever says it must not wait: every call on a NATS connection blocks
// while its line is stalled, which is just when silence has to be noticed.
type crier chan *nats.Msg

const maxCries = 1 << 14

func (c crier) say(subject, replyTo string, value any) {
	text, _ := json.Marshal(value) // it has only plain fields
	select {
	case c <- &nats.Msg{Subject: subject, Reply: replyTo, Data: text}:
	default:
	}
}

// run returns once quit is closed and what was said before that has been sent.
func (c crier) run(conn *jet.Conn, quit <-chan struct{}) {
	send := func(m *nats.Msg) {
		if conn.NATS.IsConnected() { // or it would be kept, to be sent when it is old
			_ = conn.NATS.PublishMsg(m)
		}
	}
	for {
		select {
		case m := <-c:
			send(m)
		case <-quit:
			for range len(c) {
				send(<-c)
			}
			if conn.NATS.IsConnected() {
				_ = conn.NATS.FlushTimeout(beatEvery) // else silence says it
			}
			return
		}
	}
}
