package distributor

import (
	"encoding/json"
	"time"

	"github.com/tickbus/tickbus/distributor/internal/core"
	"github.com/tickbus/tickbus/internal/pattern"
	"github.com/tickbus/tickbus/internal/wire"
	"github.com/tickbus/tickbus/shm"
)

// answer carries out one request. Those that depend on which of a feed's lanes
// are live reap it first, so that the answer is right even an instant after a
// publisher's exit.
func (d *Distributor) answer(client *core.Client, f wire.Frame) (wire.Body, error) {
	if isNewcomer(f.Body) {
		time.Sleep(time.Until(d.graceEnd))
	}
	if req, ok := f.Body.(*wire.Publish); ok {
		return &wire.OK{}, d.publish(client, req, f.Files)
	}
	shm.CloseAll(f.Files)
	switch req := f.Body.(type) {
	case *wire.GetLastValues:
		set, err := pattern.ParseSet(req.Patterns)
		if feed := d.reapByName(req.Feed); err == nil && feed != nil {
			return feed.LastValues.Page(set, req.After), nil
		}
		return &wire.LastValues{}, err
	case *wire.Delete:
		set, err := pattern.ParseSet(req.Patterns)
		if feed := d.reapByName(req.Feed); err == nil && feed != nil {
			return &wire.Deleted{Count: uint64(feed.LastValues.Delete(set))}, nil
		}
		return &wire.Deleted{}, err
	case *wire.GetStatus:
		return d.status(req.Feed)
	case *wire.Watch:
		d.reapByName(req.Feed)
	}
	return d.route(client, f.Body)
}

func isNewcomer(body wire.Body) bool {
	switch req := body.(type) {
	case *wire.Publish:
		return !req.Resumed
	case *wire.Watch:
		return req.Instance == 0
	case *wire.Send, *wire.GetStatus:
		return true
	}
	return false
}

var errReplaced = wire.Errorf(wire.Failed, "the client has connected again")

// route carries out a request that needs nothing but the core.
func (d *Distributor) route(client *core.Client, body wire.Body) (reply wire.Body, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.core.Connected(client) {
		return nil, errReplaced
	}
	switch req := body.(type) {
	case *wire.Watch:
		return d.core.Watch(client, req)
	case *wire.Send:
		return d.core.Send(client, req)
	case *wire.Unwatch:
		d.core.Unwatch(client, req.Watch)
	case *wire.Subscribe:
		err = d.core.Subscribe(client, req)
	case *wire.Unsubscribe:
		d.core.Unsubscribe(client, req)
	case *wire.Remind:
		d.core.Remind(client, req)
	case *wire.Finish:
		d.core.Finish(client, req)
	case *wire.Notify:
		err = d.core.Notify(client, req)
	case *wire.Unnotify:
		d.core.Unnotify(client, req.Notifier)
	case *wire.Ping:
	default:
		err = wire.Errorf(wire.Unsupported, "a %s frame is not a request that this distributor knows", wire.Name(body))
	}
	return &wire.OK{}, err
}

func (d *Distributor) status(feed string) (wire.Body, error) {
	d.mu.Lock()
	feeds := d.core.Feeds()
	d.mu.Unlock()
	for _, f := range feeds {
		if feed == "" || feed == f.Name() {
			d.reap(f)
		}
	}
	d.mu.Lock()
	status := d.core.Status(feed, time.Now())
	d.mu.Unlock()
	status.Name = d.name
	text, err := json.Marshal(status)
	return &wire.Status{JSON: text}, err
}
