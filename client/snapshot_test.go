package client

import (
	"fmt"
	"testing"
)

func TestASnapshotGivesNoStateTheStatusOfALaterOne(t *testing.T) {
	image := Message{Kind: Image, Seq: 2, Status: Live}
	delta := Message{Kind: Delta, Seq: 2, Status: Stale}
	live := Message{Kind: StatusChange, Status: Live}
	stale := Message{Kind: StatusChange, Status: Stale}
	for name, c := range map[string]struct {
		then []Message
		want string
	}{
		"unchanged":      {[]Message{live}, "#1 live"},
		"new image":      {[]Message{image, live}, "#2 live"},
		"delta":          {[]Message{delta, live}, "#1 stale"},
		"delta, stale":   {[]Message{live, delta, stale}, "#1 stale"},
		"delta, image":   {[]Message{delta, image, stale, live}, "#2 live"},
		"a client's own": {[]Message{{Kind: Image, Sent: true, Status: Live}}, "#1 stale"},
	} {
		found := snapshot{}
		found.take(&Message{Kind: Image, Snapshot: true, Seq: 1, Status: Stale})
		for _, m := range c.then {
			found.take(&m)
		}
		all := found.sorted()
		if got := fmt.Sprintf("#%d %v", all[0].Seq, all[0].Status); got != c.want || len(all) != 1 {
			t.Errorf("%s: %s in %d parts, want %s in one", name, got, len(all), c.want)
		}
	}
}
