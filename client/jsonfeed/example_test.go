package jsonfeed_test

import (
	"context"
	"fmt"
	"strings"

	"github.com/tickbus/tickbus/client"
	"github.com/tickbus/tickbus/client/jsonfeed"
	"github.com/tickbus/tickbus/client/market"
)

// The publisher hands over whole values, and only their differences travel. The
// subscriber joins late, and has a type of its own.
func Example() {
	ctx := context.Background()
	bus, stop := privateBus(ctx)
	defer stop()

	type Quote struct {
		Name string         `json:"name"`
		Bid  market.Decimal `json:"bid"`
		Ask  market.Decimal `json:"ask"`
		Halt string         `json:"halt,omitempty"`
	}
	pub, err := jsonfeed.NewPublisher(ctx, bus, "LSE")
	check(err)
	barc, err := pub.Topic("BARC")
	check(err)
	quote := Quote{Name: "Barclays", Bid: market.MustParse("215.1"), Ask: market.MustParse("215.5")}
	check(barc.Update(quote))
	quote.Halt = "news"
	check(barc.Update(quote))

	s := bus.Session(client.UntilEnd())
	_, err = s.Subscribe(ctx, "LSE", "B*", jsonfeed.Handler(func(m *jsonfeed.Message) {
		switch m.Kind {
		case client.Image, client.Delta:
			var top struct {
				Bid  market.Decimal
				Halt string
			}
			check(m.Decode(&top))
			fmt.Printf("%s %s gives %+v\n", m.Kind, m.Data, top)
		case client.Synced:
			quote.Halt = ""
			check(barc.Update(quote))
			check(pub.Close())
		case client.StatusChange:
			fmt.Println(m.Topic, m.Status, m.Reason)
		}
	}))
	check(err)
	check(s.Run(ctx))
	// Output:
	// image {"ask":"215.5","bid":"215.1","halt":"news","name":"Barclays"} gives {Bid:215.1 Halt:news}
	// delta {"halt":null} gives {Bid:215.1 Halt:}
	// BARC stale ended
}

// One feed carries several types, so the topic and the kind choose what to decode into.
func ExampleMessage_Decode() {
	ctx := context.Background()
	bus, stop := privateBus(ctx)
	defer stop()

	s := bus.Session(client.UntilEnd())
	_, err := s.Subscribe(ctx, "DESK", "*", jsonfeed.Handler(func(m *jsonfeed.Message) {
		switch {
		case !m.Kind.HasData():
		case strings.HasPrefix(m.Topic, "/fills/"):
			var fill struct{ Price float64 }
			if err := m.Decode(&fill); err != nil {
				fmt.Println(err)
				return
			}
			fmt.Println("filled at", fill.Price)
		default:
			var tree any
			check(m.Decode(&tree))
			fmt.Println(m.Topic, tree)
		}
	}))
	check(err)

	pub, err := jsonfeed.NewPublisher(ctx, bus, "DESK")
	check(err)
	fills, err := pub.Topic("/fills/ETH")
	check(err)
	check(fills.Event(map[string]any{"price": 3120.55}))
	check(fills.Event(map[string]any{"price": 1<<53 + 1}))
	limits, err := pub.Topic("/limits")
	check(err)
	check(limits.Image(map[string]any{"wei": 1<<53 + 1, "orders": 10}))
	check(limits.Delta(map[string]any{"orders": 20}))
	check(pub.Close())

	check(s.Run(ctx))
	// Output:
	// filled at 3120.55
	// feed "DESK", topic "/fills/ETH": price: 9007199254740993 would be rounded in a float64; use market.Decimal or json.Number
	// /limits map[orders:10 wei:9007199254740993]
	// /limits map[orders:20 wei:9007199254740993]
}

// Each audience gets its own fields of one value.
func ExampleView() {
	order := struct {
		Symbol  string `json:"symbol" view:"public,risk"`
		Size    int    `json:"size" view:"public,risk"`
		Account string `json:"account" view:"risk"`
		Note    string `json:"note"`
	}{"BARC", 500, "A-17", "work it slowly"}

	for _, name := range []string{"public", "risk"} {
		body, err := jsonfeed.Marshal(jsonfeed.View(name, order)) // or topic.Update, Image or Event
		check(err)
		fmt.Println(string(body))
	}
	// Output:
	// {"symbol":"BARC","size":500}
	// {"symbol":"BARC","size":500,"account":"A-17"}
}
