package lane

import (
	"fmt"

	"github.com/tickbus/tickbus/internal/message"
)

// ending is a follower's last stage: it drains the ring, and then says that
// each topic is stale.
type ending struct {
	reason  message.Reason
	drained bool
	next    int // topic
	err     error
}

// CheckGone asks the kernel whether the writer is gone, and if so begins to end.
func (f *Follower) CheckGone() bool {
	if f.ending.reason == 0 {
		f.ending.reason = f.Gone()
	}
	return f.ending.reason != 0
}

// Done reports whether the follower has delivered all that it ever will.
func (f *Follower) Done() bool {
	return f.ending.drained && !f.Joining() && f.ending.next >= len(f.routes.all)
}

// Err returns why the follower gave its lane up, or nil.
func (f *Follower) Err() error {
	if f.ending.err == nil {
		return nil
	}
	return fmt.Errorf("feed %q, source %v: %w", f.blank.Feed, f.blank.Source, f.ending.err)
}

func (f *Follower) sayStale() (n int) {
	e := &f.ending
	for ; e.next < len(f.routes.all) && n < PollBatch && f.interrupt.Load() == 0; e.next, n = e.next+1, n+1 {
		rt := &f.routes.all[e.next]
		links := f.routes.links(rt)
		for i := range links {
			l := &links[i]
			if final := l.standing.afterEnd(e.reason); l.seen && f.attached(rt, l) && final != l.standing {
				l.standing = final
				f.sayStatus(rt, l, final.status())
			}
		}
	}
	return n
}
