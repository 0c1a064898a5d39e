package web_test

import (
	"bytes"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/tickbus/tickbus/distributor/internal/web"
)

func TestOverlappingSubscriptionsCannotPileUpOneMessage(t *testing.T) {
	w := newSocketWorld(t)
	topic, body := w.topic("X", "A"), bytes.Repeat([]byte("x"), 1<<20)
	overlapping := func(count int) *tab {
		tab := w.open("")
		for i := 1; i <= count; i++ {
			tab.say(`{"id":%d,"op":"subscribe","feed":"X","patterns":["A%s"]}`, i, strings.Repeat("*", i))
			tab.untilKind("synced")
		}
		return tab
	}
	few, many := overlapping(10), overlapping(20)
	for range 2 { // the limit is on one message, and not on their sum
		w.ok(topic.Event(body))
	}
	for range 2 * 10 {
		few.untilKind("event")
	}
	for events := 0; events < 20; {
		_, frame, err := many.conn.Read(w.ctx)
		if err != nil {
			w.ok(w.ctx.Err())
			return // the reason may not have got past the frames before it
		}
		events += bytes.Count(frame, []byte(`"kind":"event"`))
	}
	t.Fatal("20 copies of 1 MiB were held for one socket")
}

// Each element of two bytes would take tens, for as long as a call lasts.
func TestARequestsListsAreBounded(t *testing.T) {
	tab := newSocketWorld(t).open("")
	zeros := strings.Repeat("0,", 300_000)
	tab.want(1, `"op":"call","module":"m","method":"f","timeout_ms":1,"params":[`+zeros+`0]`, `limit: "params"`)
	tab.want(2, `"op":"fold","topic":"A","kind":"image","codec":"json","data":{},"deltas":[`+zeros+`0]`, `limit: "deltas"`)
	for _, op := range []string{"subscribe", "snapshot"} {
		tab.want(3, `"op":"`+op+`","feed":"X","patterns":[`+strings.Repeat(`"",`, 2000)+`""]`, `limit: "patterns"`)
		tab.want(4, `"op":"`+op+`","feed":"X","patterns":["A",1]`, `invalid: "patterns" cannot be a JSON number`)
	}
}

func TestAReloadCutsThePagesOfASiteThatIsNoLongerAllowed(t *testing.T) {
	web.HurryPings(t, 10*time.Millisecond, time.Minute)
	const site = "https://desk.example.com"
	w := newSocketWorld(t)
	allowing := w.config
	allowing.HTTPOrigins = []string{site}
	w.ok(w.server.Reload(allowing))
	own := w.open("")
	w.header = http.Header{"Origin": {site}}
	foreign := w.open("")
	w.ok(w.server.Reload(w.config))
	if last := foreign.until(func(it tabItem) bool { return it.Error != nil }); last.Error.Code != "denied" {
		t.Errorf("got %+v", last.Error)
	}
	own.join(1, "X", "")
}
