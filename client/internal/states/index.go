package states

import (
	"hash/maphash"
	"math/bits"
)

// index finds topics by name, by open addressing. A recorder asks for each message,
// and a map takes twice as long.
type index struct {
	seed  maphash.Seed
	slots []*Topic // at most a quarter are in use
}

// Topic finds or adds a topic. The result is good until the next call of All.
func (t *Table) Topic(name string) *Topic {
	if 4*len(t.topics) >= len(t.index.slots) {
		t.index.rebuild(t.topics)
	}
	slot := t.index.find(name)
	if *slot == nil {
		topic := &Topic{name: name}
		topic.states = topic.one[:0]
		*slot, t.topics = topic, append(t.topics, topic)
	}
	return *slot
}

func (x *index) find(name string) **Topic {
	for i := maphash.String(x.seed, name); ; i++ {
		if slot := &x.slots[i&uint64(len(x.slots)-1)]; *slot == nil || (*slot).name == name {
			return slot
		}
	}
}

func (x *index) rebuild(topics []*Topic) {
	x.seed, x.slots = maphash.MakeSeed(), make([]*Topic, 4<<bits.Len(uint(len(topics))))
	for _, topic := range topics {
		*x.find(topic.name) = topic
	}
}
