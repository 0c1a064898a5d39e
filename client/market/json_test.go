package market_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/tickbus/tickbus/client/market"
	"github.com/tickbus/tickbus/internal/message"
)

type jsonCase struct {
	kind       message.Kind
	text, want string
}

var goodJSON = []jsonCase{
	{message.Image, `{"bids":[["320.14","25"]],"asks":[["320.3","100",2]]}`, ""},
	{message.Image, `{"bids":[["-1",null]],"asks":[],"phase":"halted"}`, ""},
	{message.Image, `{}`, `{"bids":[],"asks":[]}`},
	{message.Image, `{"asks":[[2.50,1e-8],[0.1234567890123456789,9e17]],"new":1}`,
		`{"bids":[],"asks":[["0.1234567890123456789","900000000000000000"],["2.5","0.00000001"]]}`},
	{message.Delta, `{"bids":[["1","5"],["2","1"],["1.0","0"]]}`, `{"bids":[["2","1"],["1","0"]],"asks":[]}`},
	{message.Delta, `{"phase":"open"}`, `{"bids":[],"asks":[],"phase":"open"}`},
	{message.Event, `{"trade":{"price":"320.14","size":"25","side":"sell"}}`, ""},
	{message.Event, `{"trade":{"price":null,"size":null,"id":"0","flags":["auction","cancel"]}}`, ""},
	{message.Event, `{"trade":{"price":"1","size":"1","id":"ETH-\"é\u0001"}}`, ""},
	{message.Event, `{"trade":{"price":1,"size":2,"id":18446744073709551615}}`, `{"trade":{"price":"1","size":"2","id":"18446744073709551615"}}`},
}

func TestJSONComesBackExact(t *testing.T) {
	for _, c := range goodJSON {
		if c.want == "" {
			c.want = c.text
		}
		body, err := market.AppendFromJSON(nil, c.kind, []byte(c.text))
		if err != nil {
			t.Errorf("%s: %v", c.text, err)
		} else if got := must(market.AppendJSON(nil, body)); string(got) != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}

func TestBadJSONIsRefusedWithItsCause(t *testing.T) {
	for _, c := range []jsonCase{
		{message.Image, `{"bids":`, "not JSON"},
		{message.Image, `null`, "must be a JSON object"},
		{message.Image, `{"bid":[["1","1"]]}`, `needs "bids"`},
		{message.Image, `{"bids":5}`, "array of levels"},
		{message.Image, `{"bids":["1","1"]}`, "bids[0]: a level is"},
		{message.Image, `{"asks":[["1","1"],["1.0","2"]]}`, "price 1 is in the image twice"},
		{message.Image, `{"asks":[["1","0"]]}`, "size 0"},
		{message.Delta, `{"asks":[["1","1"],["1,5","2"]]}`, `asks[1]: price: "1,5"`},
		{message.Delta, `{"asks":[[null,"1"]]}`, "no price"},
		{message.Delta, `{"asks":[["1",0.12345678901234567891]]}`, "too many significant digits"},
		{message.Delta, `{"asks":[["1","1",-1]]}`, "orders"},
		{message.Delta, `{"asks":[["1","1",1,1]]}`, "a level is"},
		{message.Delta, `{"asks":[["1","1"]],"asks":[]}`, `"asks" twice`},
		{message.Delta, `{"asks":[["1","1"]],"unknown":[1,]}`, "not JSON"},
		{message.Delta, `{"phase":"lunch"}`, `phase "lunch"`},
		{message.Image, `{"trade":{"price":"1","size":"1"}}`, "kind event"},
		{message.Event, `{"bids":[]}`, "a market event is"},
		{message.Event, `{"trade":{"price":"1"}}`, `"size"`},
		{message.Event, `{"trade":{"price":null,"size":"1"}}`, "no price"},
		{message.Event, `{"trade":{"price":"1","size":"-1"}}`, "negative"},
		{message.Event, `{"trade":{"price":"1","size":"1","side":"B"}}`, `side "B"`},
		{message.Event, `{"trade":{"price":"1","size":"1","flags":["odd"]}}`, `flag "odd"`},
		{message.Event, `{"trade":{"price":"1","size":"1","id":"` + strings.Repeat("x", 256) + `"}}`, "255"},
	} {
		if _, err := market.AppendFromJSON(nil, c.kind, []byte(c.text)); !errors.Is(err, market.ErrInvalid) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", c.text, err, c.want)
		}
	}
}

func BenchmarkFromJSON(b *testing.B) {
	for _, c := range []jsonCase{
		{message.Delta, `{"bids":[["320.14","25"],["320.1","0"]],"asks":[]}`, "delta"},
		{message.Event, `{"trade":{"price":"320.14","size":"25","side":"sell","id":"7"}}`, "trade"},
	} {
		b.Run(c.want, func(b *testing.B) {
			text, body := []byte(c.text), []byte(nil)
			b.ReportAllocs()
			for b.Loop() {
				body = must(market.AppendFromJSON(body[:0], c.kind, text))
			}
		})
	}
}
