package replay

import (
	"slices"

	"github.com/tickbus/tickbus/client"
	"github.com/tickbus/tickbus/client/internal/states"
	"github.com/tickbus/tickbus/client/tape"
	"github.com/tickbus/tickbus/internal/message"
	"github.com/tickbus/tickbus/internal/pattern"
)

// symbol is one topic, over all the inputs.
type symbol struct {
	name    string
	index   int
	pattern string // the first that it matches, or none if it is not wanted
	played  bool
	// owner is the input whose images and deltas it has. Any may add events.
	owner    *input
	speakers []speaker
	postings []posting // the player's
}

// speaker is a source that has a symbol, and has not ended it.
type speaker struct {
	source client.Source
	in     *input
	codec  client.Codec
	stale  bool
}

type symbols struct {
	wanted pattern.Set
	byName map[string]*symbol
	all    []*symbol
}

func (s *symbols) find(in *input, e *tape.Entry) *symbol {
	if i := e.TopicIndex; i < len(in.symbols) && in.symbols[i] != nil {
		return in.symbols[i]
	}
	return s.add(in, e)
}

func (s *symbols) add(in *input, e *tape.Entry) *symbol {
	sym := s.byName[e.Topic]
	if sym == nil {
		sym = &symbol{name: e.Topic, index: len(s.all)}
		if i := s.wanted.Index(e.Topic); i >= 0 {
			sym.pattern = s.wanted[i].String()
		}
		s.byName[e.Topic], s.all = sym, append(s.all, sym)
	}
	if missing := e.TopicIndex + 1 - len(in.symbols); missing > 0 {
		in.symbols = append(in.symbols, make([]*symbol, missing)...)
	}
	in.symbols[e.TopicIndex] = sym
	return sym
}

// restart is for a new pass, which has new inputs.
func (s *symbols) restart() {
	for _, sym := range s.all {
		sym.owner, sym.speakers = nil, sym.speakers[:0]
	}
}

// knows reports whether a message is a live one of the symbol's only speaker.
func (s *symbol) knows(m *client.Message) bool {
	return len(s.speakers) == 1 && s.speakers[0].source == m.Source && !s.speakers[0].stale && m.Status == client.Live
}

func (s *symbol) note(in *input, m *client.Message) {
	if !s.knows(m) {
		s.noteChange(in, m)
	}
}

func (s *symbol) noteChange(in *input, m *client.Message) {
	now := speaker{m.Source, in, m.Codec, m.Status == client.Stale}
	i := slices.IndexFunc(s.speakers, func(other speaker) bool { return other.source == m.Source })
	switch over := m.Source == 0 || states.Over(m.Status, m.Reason); {
	case over && i >= 0:
		s.speakers = slices.Delete(s.speakers, i, i+1)
	case over:
	case i < 0:
		s.speakers = append(s.speakers, now)
	case m.Kind != client.Event:
		s.speakers[i].stale = now.stale
	}
}

// claim gives an input the symbol of its head, and returns the statuses that end
// it for an earlier owner's sources.
func (s *symbol) claim(in *input) (endings []tape.Entry, err error) {
	for i := range s.speakers {
		sp := &s.speakers[i]
		switch {
		case s.owner == nil || sp.in != s.owner:
		case !s.owner.ended:
			return nil, message.Errorf(message.ErrInvalid, "%s and %s both have symbol %q at the same time, and their books cannot be mixed; replay them to different feeds",
				s.owner.name, in.name, s.name)
		case sp.source != in.head.Source:
			endings = append(endings, tape.Entry{Message: s.ending(*sp, in.head.Feed), Clock: in.head.Clock})
		}
		if sp.source == in.head.Source {
			sp.in = in
		}
	}
	s.owner = in
	return endings, nil
}

func (s *symbol) ending(sp speaker, feed string) client.Message {
	return client.Message{Feed: feed, Topic: s.name, Pattern: s.pattern, Kind: client.StatusChange, Source: sp.source, Codec: sp.codec, Status: client.Stale, Reason: client.Ended}
}
