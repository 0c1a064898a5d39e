package feedbus

import (
	"bytes"
	"math"
	"sync"

	"github.com/tickbus/tickbus/client"
)

// state is a copy of one source's topic, from which a client can be given it
// again: when the source is live once more, or takes over from another.
type state struct {
	source client.Source
	live   bool
	imaged bool // it has had an image, so its deltas mean nothing by themselves
	missed bool // it has had messages that the client will never get
	// These are of its last image or delta.
	seq  uint64
	time int64
	// parts is the image and the deltas since, or nil if they are lost or too large.
	parts [][]byte
	size  int // bytes taken from the allowance
}

const (
	// partOverhead also bounds how many deltas are kept.
	partOverhead = 32
	// Past these bytes beyond twice the image, deltas are folded, or else given up.
	foldAfter = 1 << 10
	dropAfter = 1 << 20
)

func (s *state) restorable() bool { return len(s.parts) > 0 }

func (s *state) discard(kept *allowance) {
	kept.give(s.size)
	s.parts, s.size = nil, 0
}

func (s *state) replace(m *client.Message, kept *allowance) {
	s.imaged, s.seq, s.time = true, m.Seq, m.Time
	if len(s.parts) == 1 && len(s.parts[0]) == len(m.Data) {
		copy(s.parts[0], m.Data)
		return
	}
	s.discard(kept)
	s.add(m.Data, kept)
}

func (s *state) add(part []byte, kept *allowance) {
	if size := len(part) + partOverhead; kept.take(size) {
		s.parts, s.size = append(s.parts, bytes.Clone(part)), s.size+size
	} else {
		s.discard(kept)
	}
}

func (s *state) apply(m *client.Message, kept *allowance) {
	if s.seq, s.time = m.Seq, m.Time; !s.restorable() {
		return
	}
	outgrown := s.size + len(m.Data) - 2*len(s.parts[0])
	switch {
	case outgrown > foldAfter && m.Codec != client.Raw:
		s.fold(m, kept)
	case outgrown > dropAfter:
		s.discard(kept)
	default:
		s.add(m.Data, kept)
	}
}

// folders are by codec. Each has kilobytes of scratch, so they are used again.
var folders [math.MaxUint8 + 1]sync.Pool

func (s *state) fold(m *client.Message, kept *allowance) {
	parts := append(s.parts, m.Data)
	s.discard(kept)
	pool := &folders[m.Codec]
	folder, _ := pool.Get().(client.Folder)
	if folder == nil {
		folder = client.NewFolder(m.Codec)
	}
	if folder != nil {
		defer pool.Put(folder)
		if image, err := folder.Fold(nil, parts[0], parts[1:]); err == nil {
			s.add(image, kept)
		}
	}
}
