package client

import (
	"cmp"
	"context"
	"maps"
	"slices"
)

// Snapshot returns the current state of a feed's topics that match any of the
// patterns, or of all with none. It does not subscribe: providers are not
// notified, and no publisher waits for it. It waits up to two seconds for a remote
// publisher or a link that is sending its state again. After that, its topics may
// be missing or at an earlier state, and there is no error.
//
// The messages own their data, and are sorted by topic and source. Each source's
// topic gives an Image, followed on a Raw feed by the Deltas since; or, if it has
// no image, one StatusChange that says why. Look at Status: a last value is Stale.
func (b *Bus) Snapshot(ctx context.Context, feed string, patterns ...string) ([]*Message, error) {
	if len(patterns) == 0 {
		patterns = []string{"*"}
	}
	s := b.Session(Observer(), WithWait(Sleep))
	defer func() { _ = s.Close() }()
	running, stop := context.WithCancel(ctx)
	defer stop()
	found, synced := snapshot{}, false
	_, err := s.Subscribe(ctx, feed, patterns[0], func(m *Message) {
		if !synced {
			found.take(m)
		}
		if m.Kind == Synced {
			synced = true
			stop()
		}
	}, Also(patterns[1:]...), func(c *subscribeConfig) { c.quiet = true })
	if err != nil {
		return nil, err
	}
	if err := s.Run(running); !synced || err != running.Err() {
		return nil, err
	}
	return found.sorted(), nil
}

type snapshot map[snapshotKey]snapshotState

type snapshotKey struct {
	topic  string
	source Source
}

type snapshotState struct {
	parts []*Message
	// behind says that a live delta has passed it, so no later status can make it live.
	behind bool
}

func (s snapshot) take(m *Message) {
	key := snapshotKey{m.Topic, m.Source}
	kept := s[key]
	hasImage := len(kept.parts) > 0 && kept.parts[0].Kind == Image
	switch {
	case m.Sent:
	case m.Kind == Image:
		image := m.Clone()
		image.Snapshot = true
		s[key] = snapshotState{parts: []*Message{image}}
	case m.Kind == Delta && m.Snapshot:
		kept.parts = append(kept.parts, m.Clone())
		s[key] = kept
	case m.Kind == Delta && hasImage:
		kept.behind = true
		s[key] = kept
	case m.Kind != StatusChange:
	case hasImage && (m.Status == Stale || m.Status == Live && !kept.behind):
		for _, part := range kept.parts {
			part.Status, part.Reason = m.Status, m.Reason
		}
	case len(kept.parts) == 0 || m.Status == Deleted || m.Status == NoImage || m.Status == Pending:
		s[key] = snapshotState{parts: []*Message{m.Clone()}}
	}
}

func (s snapshot) sorted() (all []*Message) {
	for _, key := range slices.SortedFunc(maps.Keys(s), func(a, b snapshotKey) int {
		return cmp.Or(cmp.Compare(a.topic, b.topic), cmp.Compare(a.source, b.source))
	}) {
		all = append(all, s[key].parts...)
	}
	return all
}
