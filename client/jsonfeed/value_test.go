package jsonfeed_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tickbus/tickbus/client"
	"github.com/tickbus/tickbus/client/jsonfeed"
	"github.com/tickbus/tickbus/client/market"
)

// decoded unmarshals over an earlier value.
func decoded[T any](earlier T, body string) string {
	err := jsonfeed.Unmarshal([]byte(body), &earlier)
	if errors.Is(err, client.ErrInvalid) {
		return fmt.Sprint(earlier, " refused: ", err)
	}
	check(err)
	return fmt.Sprint(earlier)
}

func TestUnmarshalNeverGivesAWrongNumber(t *testing.T) {
	type price float64
	type ticker struct {
		Bid price `json:"b"`
		Qty int   `json:"q,string"`
	}
	type quoted struct {
		P float64 `json:",string"`
	}
	type inner struct{ P, Q float64 }
	type outer struct {
		inner
		P market.Decimal
	}
	const long = "0.1234567890123456789"
	for _, c := range [][2]string{
		{decoded(ticker{1, 2}, `{"b":25.35,"B":31.21}`), "{25.35 0}"},
		{decoded(ticker{1, 2}, `{"B":31.21,"\u0071":"7"}`), "{0 7}"},
		{decoded(ticker{1, 2}, `{"q":"7","b":`+long+`}`), "{0 0} refused: b: " + long + " would be rounded in a float64"},
		{decoded(ticker{}, `{"b":1,"unwanted":`+long+`}`), "{1 0}"},
		{decoded(struct{ B int }{}, `{"b":1,"B":2}`), `{0} refused: the field B matches both "B" and`},
		{decoded(quoted{}, `{"P":"`+long+`"}`), "{0} refused: P:"},
		{decoded(outer{}, `{"P":`+long+`,"q":1e-7}`), "{{0 1e-07} " + long + "}"},
		{decoded(outer{}, `{"Q":`+long+`}`), "{{0 0} 0} refused: Q:"},
		{decoded(map[string]int{"old": 1}, `{"new":2}`), "map[new:2]"},
		{decoded(map[string][]*price{}, `{"k":[null,1e-999]}`), `map[] refused: "k": [1]: 1e-999 would be rounded`},
		{decoded([1]float64{}, `[1,`+long+`]`), "[1]"},
		{decoded(struct{ V []any }{}, `{"v":[`+long+`]}`), "{[" + long + "]}"},
		{decoded(float32(0), `16777217`), "0 refused: 16777217 would be rounded in a float32"},
		{decoded(float32(0), `215.25`), "215.25"},
		{decoded(0.0, `0.10000000000000001`), "0.1"},
		{decoded(0.0, `-100000000000000000000000.000`), "-1e+23"},
		{decoded(0.0, `1e999`), "0 refused: a JSON number 1e999 does not fit float64"},
		{decoded(0, `1.5`), "0 refused: a JSON number 1.5 does not fit int"},
		{decoded(market.Decimal{}, long+"123"), `0 refused: "` + long + `123" has too many`},
		{decoded(ticker{1, 2}, `{"b":1,"b":2}`), `{0 0} refused: the body has the name "b" twice`},
	} {
		if !strings.HasPrefix(c[0], c[1]) || !strings.Contains(c[1], "refused") && c[0] != c[1] {
			t.Errorf("got %s, want %s", c[0], c[1])
		}
	}
	for _, into := range []any{nil, ticker{}, (*ticker)(nil)} {
		if err := jsonfeed.Unmarshal([]byte("{}"), into); !errors.Is(err, client.ErrInvalid) {
			t.Errorf("%T: got %v", into, err)
		}
	}
}

func TestAFloatTakesWhatAFloatWroteAndNoOtherInteger(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.Float64Range(-math.MaxFloat64, math.MaxFloat64).Draw(t, "float")
		var got float64
		for _, digits := range []int{-1, 17, 40} {
			if err := jsonfeed.Unmarshal(strconv.AppendFloat(nil, want, 'g', digits, 64), &got); err != nil || got != want {
				t.Fatalf("%d digits give %v, %v", digits, got, err)
			}
		}
		whole := rapid.Int64Range(1<<53-100, 1e16-1).Draw(t, "whole")
		if err := jsonfeed.Unmarshal(fmt.Append(nil, whole), &got); (err == nil) != (int64(float64(whole)) == whole) {
			t.Fatalf("got %v, %v", got, err)
		}
	})
}

type leg struct {
	Price  int    `json:"price" view:"public, risk"`
	Trader string `view:"risk"`
}

type Audit struct {
	At     time.Time `json:"at,omitzero"`
	Secret string    `view:"risk"`
}

// selfWritten has a member that is none of its fields.
type selfWritten leg

func (s selfWritten) MarshalJSON() ([]byte, error) {
	return json.Marshal(object{"price": s.Price, "Trader": s.Trader, "extra": 1})
}

func TestAViewLeavesOutWhatItDoesNotNameAtAnyDepth(t *testing.T) {
	type order struct {
		*Audit `view:"public"`
		Size   int `json:"size,string,omitempty" view:"public"`
		Note   string
		Any    any `json:"any,omitempty" view:"public"`
	}
	l := leg{5, "Ann"}
	for want, value := range map[string]order{
		`{}`: {Note: "private"},
		`{"at":"1970-01-01T00:00:00Z","size":"2"}`: {Audit: &Audit{time.Unix(0, 0).UTC(), "private"}, Size: 2},
		`{"any":[{"price":5},null]}`:               {Any: []*leg{&l, nil}},
		`{"any":{"-1":{"price":5}}}`:               {Any: map[int]leg{-1: l}},
		`{"any":{"::1":{"price":5}}}`:              {Any: map[netip.Addr]any{netip.IPv6Loopback(): l}},
		`{"any":{"<\ufffd>":[{"price":5}]}}`:       {Any: object{"<\xff>": [1]leg{l}}},
		`{"any":{"N":1,"L":{"price":5}}}`:          {Any: struct{ N, L any }{1, l}},
		`{"any":{"price":5}}`:                      {Any: selfWritten(l)},
		`{"any":{"Trader":"Ann"}}`:                 {Any: json.RawMessage(`{"Trader": "Ann"}`)},
		`{"any":{"price":5,"Trader":"Ann"}}`:       {Any: jsonfeed.View("risk", l)},
	} {
		if got, err := jsonfeed.Marshal(jsonfeed.View("public", &value)); string(got) != want {
			t.Errorf("got %s, %v, want %s", got, err, want)
		}
	}
}
