package states

import (
	"hash/maphash"
	"math/bits"
	"unsafe"
)

// index finds topics by name, by open addressing. A recorder asks for each message,
// and a map takes twice as long.
type index struct {
	seed  maphash.Seed
	slots []*Topic // at most a quarter are in use
	// recent is by the address of a name, since a subscription gives the same string
	// each time. That saves hashing and comparing its bytes.
	recent []recent
}

type recent struct {
	name  string
	topic *Topic
}

// Topic finds or adds a topic. The result is good until the next call of All.
func (t *Table) Topic(name string) *Topic {
	if 4*len(t.topics) >= len(t.index.slots) {
		t.index.rebuild(t.topics)
	}
	at := unsafe.StringData(name)
	r := &t.index.recent[uint64(uintptr(unsafe.Pointer(at)))*0x9e3779b97f4a7c15>>40&uint64(len(t.index.recent)-1)]
	if unsafe.StringData(r.name) == at && len(r.name) == len(name) && r.topic != nil {
		return r.topic
	}
	slot := t.index.find(name)
	if *slot == nil {
		topic := &Topic{name: name}
		topic.states = topic.one[:0]
		*slot, t.topics = topic, append(t.topics, topic)
	}
	*r = recent{name, *slot}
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
	x.recent = make([]recent, min(len(x.slots), 1<<15))
	for _, topic := range topics {
		*x.find(topic.name) = topic
	}
}
