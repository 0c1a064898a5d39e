package access

import (
	"fmt"

	"github.com/tickbus/tickbus/internal/pattern"
)

// Right is one thing that may be done on a feed. No right implies another.
type Right uint8

// The rights.
const (
	Publish Right = iota
	Subscribe
	Notify
	Send
	Admin
)

var rightNames = [...]string{"publish", "subscribe", "notify", "send", "admin"}

func (r Right) String() string {
	if int(r) < len(rightNames) {
		return rightNames[r]
	}
	return fmt.Sprintf("right %d", uint8(r))
}

// Grant is what one rule gives. The zero value gives nothing.
type Grant struct {
	Feeds      [len(rightNames)]pattern.Set // by Right
	StreamOnly bool
}

var everything = func() (g Grant) {
	all, _ := pattern.ParseSet([]string{"*"}) // always parses
	for r := range g.Feeds {
		g.Feeds[r] = all
	}
	return g
}()
