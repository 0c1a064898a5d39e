package replay_test

import (
	"context"
	"fmt"
	"log"
	"math"

	"github.com/tickbus/tickbus/client"
	"github.com/tickbus/tickbus/client/replay"
)

// A subscription's handler runs on a tape unchanged, with no bus.
func ExampleReplay_Run() {
	handler := func(m *client.Message) {
		if m.Kind == client.Image || m.Kind == client.Delta {
			fmt.Println(m.Topic, m.Kind, string(m.Data))
		}
	}

	ctx := context.Background()
	files, err := replay.Open(ctx, []string{"../tape/testdata/format1.tape"}, replay.Options{Speed: math.Inf(1), Topics: []string{"doc"}})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = files.Close() }()
	if _, err := files.Run(ctx, handler); err != nil {
		log.Fatal(err)
	}
	// Output:
	// doc image {"a":1.50}
	// doc delta {"b":2}
}
