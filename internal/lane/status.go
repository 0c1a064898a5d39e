package lane

import (
	"slices"

	"github.com/tickbus/tickbus/internal/message"
	"github.com/tickbus/tickbus/ringbuf"
)

type status struct {
	status message.Status
	reason message.Reason
}

// statuses gives the meaning of each ringbuf.Status. It is part of the layout.
var statuses = [8]status{
	ringbuf.Live:    {message.Live, 0},
	ringbuf.Deleted: {message.Deleted, 0},
	ringbuf.NoImage: {message.NoImage, 0},
	3:               {message.NotFound, 0},
	4:               {message.Stale, message.Ended},
	5:               {message.Stale, message.Died},
	6:               {message.Stale, message.Silent},
	7:               {message.Stale, message.Disconnected},
}

// StatusCode returns the lane's code for a status, if a publisher can set it.
func StatusCode(s message.Status, r message.Reason) (ringbuf.Status, bool) {
	code := slices.Index(statuses[:], status{s, r})
	return ringbuf.Status(code), code >= 0
}

// standing is what a subscriber has been told of a topic.
type standing struct {
	code    ringbuf.Status // never NoImage
	orphans bool           // the subscriber has no image for the deltas
}

func standingOf(s *ringbuf.State) standing { return standing{s.Status(), s.Orphaned()} }

func (s standing) status() status {
	if s.orphans && s.code == ringbuf.Live {
		return statuses[ringbuf.NoImage]
	}
	return statuses[s.code]
}

// after returns the standing once a record has been delivered.
func (s standing) after(rec *ringbuf.Record) standing {
	switch rec.Kind {
	case ringbuf.Image:
		return standing{}
	case ringbuf.Delta:
		if s.code == ringbuf.Deleted {
			return standing{orphans: true}
		}
	case ringbuf.StatusChange:
		switch s.code = ringbuf.Status(rec.Data[0] & 7); s.code {
		case ringbuf.Deleted:
			s.orphans = false
		case ringbuf.NoImage:
			return standing{orphans: true}
		}
	}
	return s
}
