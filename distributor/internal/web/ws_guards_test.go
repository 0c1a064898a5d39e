package web_test

import (
	"bytes"
	"strings"
	"testing"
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
