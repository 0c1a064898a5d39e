package tickfile

import (
	"fmt"

	"github.com/tickbus/tickbus/client/market"
)

// output is where a decoder puts all that it finds: topics, ticks, counts and warnings.
type output struct {
	ticks  []Tick
	bodies []byte // the ticks' Data
	topics []topic
	stats  Stats
	now    int64 // the time of the ticks being queued
	warn   func(string)
	warned map[string]bool // by format string
}

type topic struct {
	name   string
	imaged bool
}

func (o *output) reset() { o.ticks, o.bodies = o.ticks[:0], o.bodies[:0] }

// addTopic returns the index of a new topic.
func (o *output) addTopic(name string) int {
	o.topics = append(o.topics, topic{name: name})
	return len(o.topics) - 1
}

// book queues a change to a topic's book. The first is a change to an empty
// book, and so is its image.
func (o *output) book(index int, bids, asks []market.Level, phase market.Phase) error {
	if t := &o.topics[index]; !t.imaged {
		t.imaged = true
		bodies, err := market.AppendImage(o.bodies, bids, asks, phase)
		return o.queue(index, Image, bodies, err)
	}
	bodies, err := market.AppendDelta(o.bodies, bids, asks, phase)
	return o.queue(index, Delta, bodies, err)
}

func (o *output) trade(index int, t market.Trade) error {
	bodies, err := market.AppendTrade(o.bodies, t)
	return o.queue(index, Event, bodies, err)
}

// queue makes a tick of what an encoder added to o.bodies, unless it failed.
func (o *output) queue(index int, kind Kind, bodies []byte, err error) error {
	if err != nil {
		return err
	}
	o.ticks = append(o.ticks, Tick{})
	t := &o.ticks[len(o.ticks)-1]
	t.Data = bodies[len(o.bodies):len(bodies):len(bodies)]
	t.Topic, t.TopicIndex, t.Time, t.Received, t.Kind = o.topics[index].name, index, o.now, o.now, kind
	o.bodies = bodies
	return nil
}

// warnOnce reports the first warning of each format.
func (o *output) warnOnce(format string, args ...any) {
	if o.warn == nil || o.warned[format] {
		return
	}
	if o.warned == nil {
		o.warned = map[string]bool{}
	}
	o.warned[format] = true
	o.warn(fmt.Sprintf(format, args...))
}
