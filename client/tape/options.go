package tape

import (
	"time"

	"github.com/tickbus/tickbus/internal/message"
	"github.com/tickbus/tickbus/internal/pattern"
)

// Options say what a tape is of, and how to keep it. Only Feed is needed.
type Options struct {
	About
	// FlushEvery bounds what a crash loses, and how far a reader of the tape is
	// behind. The default is a second. If it is negative, blocks are written only
	// when full, so that the same messages always give the same file.
	FlushEvery time.Duration
	// ImageEvery writes every topic's state at these intervals of the tape's clock.
	// The default is by volume: often enough for a quick seek, and seldom enough
	// to add about an eighth to the tape at most.
	ImageEvery time.Duration
	// RollSize and RollEvery make the tape a folder. A new file starts once one has
	// this many bytes, or as the tape's clock passes a multiple of this time in Zone; or,
	// unless FlushEvery is negative, after twice this time on the wall clock.
	RollSize  int64
	RollEvery time.Duration
	// KeepFiles, KeepSize and KeepFor delete a rolling tape's oldest files: beyond
	// a count, beyond a total of bytes, or this long after they were finished.
	// The file being written counts, and is never deleted.
	KeepFiles int
	KeepSize  int64
	KeepFor   time.Duration
	// OnError is told, once, of the error that ends the tape, which may come while
	// nothing is being written. It must not call the Writer.
	OnError func(error)
}

func (o *Options) rolls() bool  { return o.RollSize > 0 || o.RollEvery > 0 }
func (o *Options) prunes() bool { return o.KeepFiles > 0 || o.KeepSize > 0 || o.KeepFor > 0 }

func (o *Options) check() error {
	switch {
	case min(o.ImageEvery, o.RollEvery, o.KeepFor) < 0 || min(o.RollSize, o.KeepSize) < 0 || o.KeepFiles < 0:
		return message.Errorf(message.ErrInvalid, "a tape's sizes, counts and intervals cannot be negative")
	case o.prunes() && !o.rolls():
		return message.Errorf(message.ErrInvalid, "only a tape that rolls has old files to delete; give --roll-size or --roll-every")
	case len(o.Patterns) > 0:
		if _, err := pattern.ParseSet(o.Patterns); err != nil {
			return err
		}
	}
	return message.CheckName("feed", o.Feed)
}
