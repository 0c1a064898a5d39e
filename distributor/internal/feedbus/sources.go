package feedbus

import (
	"sync"

	"github.com/tickbus/tickbus/client"
)

// sources knows what a lane cannot say of the listener's own publishers: whether a
// topic with no image has lost one, or has only ever had deltas, which are then events.
type sources struct {
	open sync.Map // *publisher by client.Source
}

// hadImage reports whether a published delta came after an image, if that is known.
func (all *sources) hadImage(m *client.Message) (had, known bool) {
	p, known := all.open.Load(m.Source)
	if !known {
		return false, false
	}
	seq, had := p.(*publisher).firstImages.Load(m.Topic)
	return had && seq.(uint64) < m.Seq, true
}
