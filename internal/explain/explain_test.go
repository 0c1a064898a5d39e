package explain

import (
	"strings"
	"testing"
	"time"

	"github.com/tickbus/tickbus/client"
)

type (
	publishers  = []client.PublisherStatus
	subscribers = []client.SubscriberStatus
)

func TestExplanations(t *testing.T) {
	now := time.Unix(1e9, 0)
	image := func(status client.Status, reason client.Reason) *client.Message {
		return &client.Message{Kind: client.Image, Source: 1, Status: status, Reason: reason, Time: now.Add(-90 * time.Second).UnixNano()}
	}
	bare := func(status client.Status, source client.Source) *client.Message {
		return &client.Message{Kind: client.StatusChange, Source: source, Status: status}
	}
	live, pending := image(client.Live, 0), bare(client.Pending, 0)
	early := *live
	early.Time = now.Add(3 * time.Hour).UnixNano()
	fh, algo := client.ClientInfo{Name: "fh", PID: 7}, client.ClientInfo{Name: "algo", Address: "h:1"}
	one := func(p client.PublisherStatus) client.FeedStatus {
		p.ClientInfo, p.Source = fh, 1
		return client.FeedStatus{Publishers: publishers{p}}
	}
	read := func(f client.FeedStatus, subs ...client.SubscriberStatus) client.FeedStatus {
		f.Subscribers = subs
		return f
	}
	sub := func(pattern string, lag, gaps uint64) client.SubscriberStatus {
		return client.SubscriberStatus{ClientInfo: algo, Patterns: []string{pattern}, Lag: lag, Gaps: gaps, Lost: 100 * gaps}
	}
	busy, provider := one(client.PublisherStatus{Rate: 1000}), one(client.PublisherStatus{Notified: true})
	died := client.FeedStatus{LastValues: 1, Ended: []client.EndedPublisher{{ClientInfo: fh, Source: 1, Reason: client.Died, Ago: 3 * time.Minute}}}

	for _, c := range []struct {
		name      string
		message   *client.Message
		feed      client.FeedStatus
		links     []client.LinkStatus
		want, not string // want has parts in order, separated by |
	}{
		{name: "live", message: live, feed: read(busy, sub("A*", 100, 0), sub("B", 5000, 1)), want: `AAPL is live, from its publisher "fh" (pid 7)|90 s ago`, not: "subscriber"},
		{name: "quiet", message: live, feed: one(client.PublisherStatus{}), want: "promised no heartbeat"},
		{name: "beating", message: live, feed: one(client.PublisherStatus{Heartbeat: time.Second}), want: "keeps its heartbeat of 1s"},
		{name: "from the future", message: &early, feed: busy, want: "3 h ahead", not: "nothing now"},
		{name: "ended long ago", message: image(client.Stale, client.Ended), want: "stale: its publisher (source 0000000000000001) ended.|only a last value"},
		{name: "died", message: image(client.Stale, client.Died), feed: died, want: `"fh" (pid 7) died 3 min ago|only a last value`},
		{name: "cut off", message: image(client.Stale, client.Disconnected), feed: died, want: "was cut off 3 min ago"},
		{name: "lost its exchange", message: image(client.Stale, client.Disconnected), feed: busy, want: "is running|cut off from the origin", not: "last value"},
		{name: "marked", message: image(client.Stale, client.Silent), feed: busy, want: "has marked it as silent", not: "heartbeat"},
		{name: "silent", message: image(client.Stale, client.Silent), feed: one(client.PublisherStatus{Silent: true, Heartbeat: time.Second / 10}), want: "is silent|every 100ms"},
		{name: "no image", message: bare(client.NoImage, 1), feed: busy, want: "has no image", not: "dated"},
		{name: "not found", message: bare(client.NotFound, 1), feed: provider, want: "no such topic"},
		{name: "deleted", message: bare(client.Deleted, 1), feed: busy, want: "was deleted"},
		{name: "no feed", message: pending, want: "Nobody publishes feed F, and"},
		{name: "dead feed", message: pending, feed: died, want: `not among its last values|last publisher, "fh" (pid 7), died`},
		{name: "no topic", message: pending, feed: busy, want: "Nobody has published an image of AAPL", not: "select"},
		{name: "not asked for", message: pending, feed: provider, want: "select feed|until someone subscribes"},
		{name: "not started", message: bare(client.Pending, 1), feed: read(provider, sub("*", 0, 0)), want: "is pending|has not started AAPL"},
		{name: "link", message: pending, links: []client.LinkStatus{{Feed: "F", Address: "up", Up: true}, {Feed: "F", Import: true, Address: "there", Error: "refused"}}, want: "brings feed F from there is down: refused.", not: " up is"},
		{name: "no leader", message: pending, feed: one(client.PublisherStatus{Group: "g", Role: "not-ready"}), want: "No member|0 silent and 1 not yet ready"},
		{name: "standby", message: live, feed: client.FeedStatus{Publishers: publishers{
			{ClientInfo: algo, Source: 2, Group: "g", Priority: 2, Role: "standby", Silent: true, Heartbeat: time.Second},
			{ClientInfo: fh, Source: 1, Group: "g", Priority: 1, Role: "leader"},
		}}, want: `"fh" (pid 7) leads at priority 1, with 0 ready|because "algo" (h:1), at priority 2, is silent`},
		{name: "held back", message: live, feed: one(client.PublisherStatus{WaitingFor: &algo}), want: `waiting for the subscriber "algo"`, not: "heartbeat"},
		{name: "slow", message: live, feed: read(busy, sub("*", 0, 2), sub("AAPL", 5000, 0)), want: "5,000 messages behind|lost 200 messages in 2 gaps"},
		{name: "many slow", message: live, feed: read(busy, subscribers{sub("*", 0, 1), sub("*", 0, 2), sub("*", 0, 3), sub("*", 0, 4), sub("*", 0, 5), sub("*", 0, 6)}...), want: "6 gaps|2 gaps|1 more slow subscriber.", not: "1 gap"},
	} {
		r := newReport("F", "AAPL", []*client.Message{c.message}, &client.BusStatus{Feeds: []client.FeedStatus{c.feed}, Links: c.links}, now)
		text := strings.Join(r.Explanation, "\n")
		rest, ok := text, true
		for part := range strings.SplitSeq(c.want, "|") {
			if _, rest, ok = strings.Cut(rest, part); !ok {
				break
			}
		}
		if !ok || c.not != "" && strings.Contains(text, c.not) {
			t.Errorf("%s: want %q and not %q in:\n%s", c.name, c.want, c.not, text)
		}
	}
}
