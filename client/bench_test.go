package client_test

import (
	"fmt"
	"testing"

	"github.com/tickbus/tickbus/client"
)

// BenchmarkOneCPU is the instructions of publishing and receiving, with no
// crossing between CPUs, for profiles. `make bench` measures the real thing.
func BenchmarkOneCPU(b *testing.B) {
	for _, kind := range []client.Kind{client.Image, client.Event} {
		for _, receive := range []bool{false, true} {
			b.Run(fmt.Sprintf("%v/receive=%v", kind, receive), func(b *testing.B) {
				w := newWorld(b)
				p, s, body := w.publisher(client.RingSize(512<<10)), w.bus.Session(), make([]byte, 64)
				_, err := s.Subscribe(w.ctx, "F", "*", func(*client.Message) {})
				must(b, err)
				var topics [1024]*client.Topic
				for i := range topics {
					topics[i] = p.topic(fmt.Sprint(i))
				}
				b.ResetTimer()
				for i := range b.N {
					if err := topics[i%len(topics)].Publish(kind, 1, body); err != nil {
						b.Fatal(err)
					}
					if receive && i%256 == 0 {
						drain(b, s)
					}
				}
			})
		}
	}
}
