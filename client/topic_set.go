package client

import "hash/maphash"

// topicSet is a publisher's topics, by id and by name. It is laid out for
// millions: handles lie side by side in id order, and the index holds no pointer
// for the garbage collector to follow.
type topicSet struct {
	slabs [][]Topic
	count uint32
	seed  maphash.Seed
	// ids is keyed by a name's hash, or if that is taken by the next free number.
	ids map[uint32]uint32
}

const slabTopics = 512

func newTopicSet() topicSet { return topicSet{seed: maphash.MakeSeed(), ids: map[uint32]uint32{}} }

func (s *topicSet) at(id uint32) *Topic { return &s.slabs[id/slabTopics][id%slabTopics] }

// find returns a name's topic, or nil and the key to add it under.
func (s *topicSet) find(name string) (*Topic, uint32) {
	for key := uint32(maphash.String(s.seed, name)); ; key++ {
		id, taken := s.ids[key]
		if !taken {
			return nil, key
		}
		if t := s.at(id); t.name == name {
			return t, key
		}
	}
}

// next returns the handle that add will keep.
func (s *topicSet) next() *Topic {
	if int(s.count) == len(s.slabs)*slabTopics {
		s.slabs = append(s.slabs, make([]Topic, slabTopics))
	}
	return s.at(s.count)
}

func (s *topicSet) add(key uint32) {
	s.ids[key] = s.count
	s.count++
}
