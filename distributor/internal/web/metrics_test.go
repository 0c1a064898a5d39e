package web_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/tickbus/tickbus/client"
	"github.com/tickbus/tickbus/distributor"
)

func (w *socketWorld) scrape(token string) (code int, text string) {
	w.Helper()
	req, err := http.NewRequestWithContext(w.ctx, http.MethodGet, w.server.HTTPAddr()+"/metrics", nil)
	w.ok(err)
	req.Close = true
	req.Header.Set("Authorization", "Bearer "+token)
	reply, err := http.DefaultClient.Do(req)
	w.ok(err)
	defer func() { _ = reply.Body.Close() }()
	body, err := io.ReadAll(reply.Body)
	w.ok(err)
	return reply.StatusCode, string(body)
}

func (w *socketWorld) wantMetrics(text string, lines ...string) {
	w.Helper()
	for _, line := range lines {
		if !strings.Contains(text, "\n"+line+"\n") {
			w.Errorf("there is no %s in:\n%.4000s", line, text)
		}
	}
}

func TestMetricsShowWhatATokenMaySee(t *testing.T) {
	w := newSocketWorld(t)
	topic := w.topic("X", "A")
	w.topic("a\"b\n", "A")
	for _, session := range []*client.Session{w.bus.Session(), w.bus.Session(client.Observer())} {
		_, err := session.Subscribe(w.ctx, "X", "*", func(*client.Message) {})
		w.ok(err)
		for work := 1; work > 0; {
			work, err = session.Poll()
			w.ok(err)
		}
	}
	for range 7 {
		w.ok(topic.Image(nil))
	}
	_, text := w.scrape("")
	w.wantMetrics(text, `tickbus_feeds 2`, `tickbus_feed_publishers{feed="a\"b\n"} 1`, `tickbus_feed_messages{feed="X"} 7`,
		`tickbus_feed_subscribers{feed="X"} 2`, `tickbus_feed_max_lag_messages{feed="X"} 7`)

	token := w.token("prometheus", distributor.Rights{Subscribe: []string{"X"}})
	_, text = w.scrape(token)
	if w.wantMetrics(text, `tickbus_feeds 1`, `tickbus_feed_topics{feed="X"} 1`); strings.Contains(text, `a\"b`) {
		t.Error("a token sees a feed on which it has no right")
	}
	if code, text := w.scrape(""); code != http.StatusUnauthorized {
		t.Errorf("with no token, got %d: %s", code, text)
	}
}

func TestMetricsBoundTheFeedLabel(t *testing.T) {
	w := newSocketWorld(t)
	session := w.bus.Session()
	for i := range 1030 {
		_, err := session.Subscribe(w.ctx, fmt.Sprint("F", i), "*", func(*client.Message) {})
		w.ok(err)
	}
	_, text := w.scrape("")
	if w.wantMetrics(text, `tickbus_feeds 1030`, `tickbus_feeds_omitted 6`); strings.Count(text, "tickbus_feed_topics{") != 1024 {
		t.Error("the feeds are not cut off at 1,024")
	}
}
