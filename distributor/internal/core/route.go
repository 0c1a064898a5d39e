package core

import (
	"maps"
	"slices"

	"github.com/tickbus/tickbus/internal/pattern"
	"github.com/tickbus/tickbus/internal/wire"
)

type notifier struct {
	id     uint64
	client *Client
	feed   *Feed
}

// Subscribe records a subscription, and tells the feed's providers.
func (c *Core) Subscribe(client *Client, req *wire.Subscribe) error {
	w := client.watches[req.Watch]
	if w == nil {
		return wire.Errorf(wire.Invalid, "the client has no watch %#x", req.Watch)
	}
	if w.subscriptions[req.Subscription] != nil {
		return nil
	}
	set, err := pattern.ParseSet(req.Patterns)
	if err != nil {
		return err
	}
	if client.patterns+len(set) > MaxPatternsPerClient {
		return wire.Errorf(wire.Limit, "the client has reached the limit of %d topics and patterns; use a wildcard", MaxPatternsPerClient)
	}
	client.patterns += len(set)
	w.subscriptions[req.Subscription] = set
	for _, s := range w.feed.sources {
		w.count(s)
	}
	for _, n := range w.feed.notifiers {
		n.tell(w, req.Subscription, true)
	}
	return nil
}

// Unsubscribe ends a subscription, and tells the feed's providers.
func (c *Core) Unsubscribe(client *Client, req *wire.Unsubscribe) {
	w := client.watches[req.Watch]
	if w == nil {
		return
	}
	for _, n := range w.feed.notifiers {
		n.tell(w, req.Subscription, false)
	}
	client.patterns -= len(w.subscriptions[req.Subscription])
	delete(w.subscriptions, req.Subscription)
}

// Remind tells the feed's providers again of one of a subscription's patterns.
func (c *Core) Remind(client *Client, req *wire.Remind) {
	w := client.watches[req.Watch]
	if w == nil || !slices.Contains(w.subscriptions[req.Subscription].Texts(), req.Pattern) {
		return
	}
	for _, n := range w.feed.notifiers {
		n.tellOf(w, req.Subscription, req.Pattern, true)
	}
}

// Notify starts a notifier, and tells it of the feed's subscriptions.
func (c *Core) Notify(client *Client, req *wire.Notify) error {
	if client.notifiers[req.Notifier] != nil {
		return nil
	}
	if len(client.notifiers) >= MaxNotifiersPerClient {
		return wire.Errorf(wire.Limit, "the client has reached the limit of %d notifiers", MaxNotifiersPerClient)
	}
	f, err := c.openFeed(req.Feed)
	if err != nil {
		return err
	}
	n := &notifier{req.Notifier, client, f}
	client.notifiers[n.id], f.notifiers = n, append(f.notifiers, n)
	for _, w := range f.watches {
		for _, subscription := range slices.Sorted(maps.Keys(w.subscriptions)) {
			n.tell(w, subscription, true)
		}
	}
	return nil
}

// Unnotify ends a notifier.
func (c *Core) Unnotify(client *Client, id uint64) {
	if n := client.notifiers[id]; n != nil {
		delete(client.notifiers, id)
		n.feed.notifiers = slices.DeleteFunc(n.feed.notifiers, func(other *notifier) bool { return other == n })
		c.tidy(n.feed)
	}
}

func (n *notifier) tell(w *watch, subscription uint64, add bool) {
	for _, p := range w.subscriptions[subscription] {
		n.tellOf(w, subscription, p.String(), add)
	}
}

func (n *notifier) tellOf(w *watch, subscription uint64, pattern string, add bool) {
	n.client.peer.Push(&wire.Notice{
		Notifier: n.id, Client: w.client.info.Client, Subscription: subscription, Pattern: pattern, Add: add,
	}, nil)
}

// Send passes a message to each of one client's sessions that subscribe to its topic.
func (c *Core) Send(from *Client, req *wire.Send) (*wire.Sent, error) {
	if err := req.Check(); err != nil {
		return nil, err
	}
	to, f, source := c.clients[req.Client], c.feeds[req.Feed], req.Parcel.Source
	switch {
	case to == nil:
		return nil, wire.Errorf(wire.NoRecipient, "client %q is not connected", req.Client)
	case to.peer.Congested():
		return nil, wire.Errorf(wire.Limit, "client %q is not reading what it has been sent", req.Client)
	case source != 0 && (f == nil || f.source(source) == nil || f.source(source).owner.Client != from.info.Client):
		return nil, wire.Errorf(wire.Invalid, "source %v is not one of this client's on the feed", source)
	}
	sent := &wire.Sent{}
	for _, w := range to.watches {
		if _, held := w.held[source]; w.feed == f && (held || source == 0) && w.wants(req.Parcel.Topic) {
			to.peer.Push(&wire.Delivery{Watch: w.id, Parcel: req.Parcel}, nil)
			sent.Watches = append(sent.Watches, w.id)
		}
	}
	if len(sent.Watches) == 0 {
		return nil, wire.Errorf(wire.NoRecipient, "client %q does not subscribe to this topic", req.Client)
	}
	return sent, nil
}

func (w *watch) wants(topic string) bool {
	for _, set := range w.subscriptions {
		if set.Match(topic) {
			return true
		}
	}
	return false
}
