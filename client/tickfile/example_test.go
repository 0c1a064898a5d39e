package tickfile_test

import (
	"fmt"
	"io"
	"log"
	"strings"
	"time"

	"github.com/tickbus/tickbus/client/market"
	"github.com/tickbus/tickbus/client/tickfile"
)

func ExampleNewReader() {
	const messages = "34200.25,1,1,100,5853300,1\n34201,4,1,40,5853300,1\n"
	r, err := tickfile.NewReader(strings.NewReader(messages), "AAPL_2012-06-21_message_1.csv", tickfile.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = r.Close() }()
	for {
		tick, err := r.Next()
		if err == io.EOF {
			break
		}
		if err != nil {
			log.Fatal(err)
		}
		data, _ := market.AppendJSON(nil, tick.Data)
		fmt.Println(time.Unix(0, tick.Time).UTC().Format(time.RFC3339Nano), tick.Topic, tick.Kind, string(data))
	}
	// Output:
	// 2012-06-21T13:30:00.25Z AAPL image {"bids":[["585.33","100",1]],"asks":[]}
	// 2012-06-21T13:30:01Z AAPL event {"trade":{"price":"585.33","size":"40","side":"sell"}}
	// 2012-06-21T13:30:01Z AAPL delta {"bids":[["585.33","60",1]],"asks":[]}
}

func ExampleGenerate() {
	r, err := tickfile.Generate(tickfile.GenerateOptions{Seed: 1, Symbols: 2, Count: 1000})
	if err != nil {
		log.Fatal(err)
	}
	books := make([]market.Book, len(r.Topics()))
	for err == nil {
		var tick *tickfile.Tick
		switch tick, err = r.Next(); {
		case err != nil:
		case tick.Kind == tickfile.Image:
			err = books[tick.TopicIndex].ApplyImage(tick.Data)
		case tick.Kind == tickfile.Delta:
			err = books[tick.TopicIndex].ApplyDelta(tick.Data)
		}
	}
	if err != io.EOF {
		log.Fatal(err)
	}
	for i, symbol := range r.Topics() {
		bid, _ := books[i].BestBid()
		ask, _ := books[i].BestAsk()
		fmt.Println(symbol, bid.Price, ask.Price)
	}
	// Output:
	// MEGEFU 392.1 392.12
	// VUSEVO 428.27 428.28
}
