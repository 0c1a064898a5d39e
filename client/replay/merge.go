package replay

import (
	"container/heap"
	"fmt"
	"io"

	"github.com/tickbus/tickbus/client"
	"github.com/tickbus/tickbus/client/market"
	"github.com/tickbus/tickbus/client/tickfile"
	"github.com/tickbus/tickbus/internal/message"
)

// merge gives the ticks of several inputs by time, and each input's in its own order.
type merge struct {
	inputs  []*input
	to      int64
	started bool
	queue   queue
	symbols map[string]*symbol
	seen    []*symbol // in the order of their first ticks
}

// symbol is one topic in one pass.
type symbol struct {
	name  string
	owner *input
	topic *client.Topic // once it has been published
	book  *market.Book  // as the ticks before From left it
}

// next returns a tick that is good until the next call, or io.EOF. An input moves
// on only then, so that a tick never waits for the one behind it to be read.
func (m *merge) next() (*tickfile.Tick, *symbol, error) {
	if err := m.advance(); err != nil {
		return nil, nil, err
	}
	if len(m.queue) == 0 {
		return nil, nil, io.EOF
	}
	in := m.queue[0]
	if i := in.head.TopicIndex; i < len(in.symbols) && in.symbols[i] != nil {
		return in.head, in.symbols[i], nil
	}
	sym, err := m.claim(in)
	return in.head, sym, err
}

func (m *merge) advance() error {
	if !m.started {
		m.started = true
		for _, in := range m.inputs {
			if err := m.read(in); err != nil {
				return err
			}
			if !in.ended {
				heap.Push(&m.queue, in)
			}
		}
		return nil
	}
	in := m.queue[0]
	if err := m.read(in); err != nil {
		return err
	}
	if in.ended {
		heap.Pop(&m.queue)
	} else if len(m.queue) > 1 {
		heap.Fix(&m.queue, 0)
	}
	return nil
}

func (m *merge) read(in *input) error {
	tick, err := in.reader.Next()
	switch {
	case err == io.EOF || err == nil && tick.Time >= m.to:
		in.ended = true
	case err != nil:
		return err
	default:
		in.head = tick
	}
	return nil
}

// claim gives an input the symbol of its head. The input's first change to the
// book is an image, so nothing is left of an earlier owner's.
func (m *merge) claim(in *input) (*symbol, error) {
	name, index := in.head.Topic, in.head.TopicIndex
	sym := m.symbols[name]
	if sym == nil {
		sym = &symbol{name: name}
		m.symbols[name], m.seen = sym, append(m.seen, sym)
	} else if !sym.owner.ended {
		return nil, message.Errorf(message.ErrInvalid, "%s and %s both have symbol %q at the same time, and their books cannot be mixed; replay them to different feeds",
			sym.owner.name, in.name, name)
	}
	sym.owner = in
	if missing := index + 1 - len(in.symbols); missing > 0 {
		in.symbols = append(in.symbols, make([]*symbol, missing)...)
	}
	in.symbols[index] = sym
	return sym, nil
}

// skip keeps the effect of a tick that is not published.
func (s *symbol) skip(tick *tickfile.Tick) (err error) {
	if tick.Kind == tickfile.Event {
		return nil
	}
	if s.book == nil {
		s.book = new(market.Book)
	}
	if tick.Kind == tickfile.Image {
		err = s.book.ApplyImage(tick.Data)
	} else {
		err = s.book.ApplyDelta(tick.Data)
	}
	if err != nil {
		return fmt.Errorf("%s, symbol %q: %w", s.owner.name, s.name, err)
	}
	return nil
}

// queue is a heap of inputs, by the time of their heads.
type queue []*input

func (q queue) Len() int      { return len(q) }
func (q queue) Swap(i, j int) { q[i], q[j] = q[j], q[i] }
func (q *queue) Push(in any)  { *q = append(*q, in.(*input)) }

func (q queue) Less(i, j int) bool {
	a, b := q[i], q[j]
	return a.head.Time < b.head.Time || a.head.Time == b.head.Time && a.order < b.order
}

func (q *queue) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}
