package channels

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tickbus/tickbus/internal/message"
	"github.com/tickbus/tickbus/internal/pattern"
	"github.com/tickbus/tickbus/internal/wire"
)

// Limits on channels.
const (
	maxChannels   = 64 // of a store
	maxBuses      = 8  // that may gather one
	maxFeeds      = 64
	maxDefinition = 256 << 10 // as JSON
	maxTemplate   = 16 << 10
	maxConflate   = 24 * time.Hour
	maxRequests   = 256
	// minQueue holds the largest batch, with its index.
	minQueue = 2 << 20
)

// parseDefinition checks all but the template, and returns the one form that equal definitions have.
func parseDefinition(text []byte) (*wire.ChannelDefinition, error) {
	if len(text) > maxDefinition {
		return nil, wire.Errorf(wire.Limit, "a definition of %d bytes is over the limit of %s", len(text), message.Bytes(maxDefinition))
	}
	d, decoder := &wire.ChannelDefinition{}, json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields() // a later release's setting must not be ignored
	switch err := decoder.Decode(d); {
	case err != nil:
		return nil, wire.Errorf(wire.Invalid, "its definition: %v", err)
	case len(d.Feeds) == 0:
		return nil, wire.Errorf(wire.Invalid, "it names no feed")
	case d.Conflate < 0 || d.Conflate > maxConflate:
		return nil, wire.Errorf(wire.Invalid, "a conflation interval of %v is not between 0 and %v", d.Conflate, maxConflate)
	case d.MaxBytes != 0 && d.MaxBytes < minQueue:
		return nil, wire.Errorf(wire.Invalid, "a queue of %d bytes is under the least, %s", d.MaxBytes, message.Bytes(minQueue))
	}
	wanted := map[string][]string{}
	for _, f := range d.Feeds {
		if len(f.Patterns) == 0 {
			f.Patterns = []string{"*"}
		}
		wanted[f.Feed] = append(wanted[f.Feed], f.Patterns...)
	}
	if len(wanted) > maxFeeds {
		return nil, wire.Errorf(wire.Limit, "%d feeds are over the limit of %d", len(wanted), maxFeeds)
	}
	d.Feeds = nil
	for _, feed := range slices.Sorted(maps.Keys(wanted)) {
		patterns := slices.Compact(slices.Sorted(slices.Values(wanted[feed])))
		if err := message.CheckName("feed", feed); err != nil {
			return nil, err
		}
		if _, err := pattern.ParseSet(patterns); err != nil {
			return nil, fmt.Errorf("feed %q: %w", feed, err)
		}
		d.Feeds = append(d.Feeds, wire.ChannelFeed{Feed: feed, Patterns: patterns})
	}
	return d, nil
}
