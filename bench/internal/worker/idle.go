package worker

import (
	"time"

	"github.com/tickbus/tickbus/bench/internal/rig"
	"github.com/tickbus/tickbus/client"
)

const idleClients = 100

func doNothing(r *rig.Run) error {
	start := rig.Ticks()
	time.Sleep(time.Second)
	r.Ticks = rig.Ticks() - start
	return nil
}

func (w *worker) idleDistributor() (runFunc, error) {
	out, err := w.openFeed("data")
	if err != nil {
		return nil, err
	}
	return doNothing, out.WaitSubscribers(w.ctx, idleClients)
}

// idleClients connects and subscribes them all, and runs one with the default wait.
func (w *worker) idleClients() (runFunc, error) {
	var s *client.Session
	for range idleClients {
		bus, err := w.connect()
		if err != nil {
			return nil, err
		}
		s = bus.Session()
		if _, err := s.Subscribe(w.ctx, "data", "*", func(*client.Message) {}); err != nil {
			return nil, err
		}
	}
	ended := make(chan error, 1)
	go func() { ended <- s.Run(w.ctx) }()
	return func(r *rig.Run) error {
		if len(ended) > 0 {
			return <-ended
		}
		return doNothing(r)
	}, nil
}
