package tape

import (
	"fmt"
	"io"
	"testing"

	"github.com/tickbus/tickbus/internal/message"
)

// lean is a message in little memory, so that fetching it costs about what a ring's does.
type lean struct {
	topic      *string
	time       int64
	start, end uint32
	kind       message.Kind
}

// writeMarket goes round a generated market for as long as more says.
func writeMarket(b *testing.B, w *Writer, symbols int, more func() bool) {
	var all []lean
	var bodies []byte
	names := map[string]*string{}
	eachGenerated(b, symbols, 1<<20, func(m *message.Message) {
		if name := m.Topic; names[name] == nil {
			names[name] = &name
		}
		all = append(all, lean{names[m.Topic], m.Time, uint32(len(bodies)), uint32(len(bodies) + len(m.Data)), m.Kind})
		bodies = append(bodies, m.Data...)
	})
	m, span := message.Message{Source: 7, Codec: message.Market}, all[len(all)-1].time-all[0].time
	for i := 0; more(); i++ {
		l := &all[i%(1<<20)]
		m.Topic, m.Kind, m.Data, m.Time, m.Seq = *l.topic, l.kind, bodies[l.start:l.end], l.time+int64(i>>20)*span, m.Seq+1
		if err := w.Write(&m); err != nil {
			b.Fatal(err)
		}
	}
	must(b, w.Close())
}

func reportRate(b *testing.B) { b.ReportMetric(float64(b.N)/b.Elapsed().Seconds()/1e6, "M-msgs/s") }

func BenchmarkWrite(b *testing.B) {
	for _, symbols := range []int{100, 8000} {
		b.Run(fmt.Sprint(symbols, "-symbols"), func(b *testing.B) {
			w, _ := create(b, Options{})
			writeMarket(b, w, symbols, b.Loop)
			reportRate(b)
			b.ReportMetric(float64(w.Stats().Bytes)/float64(b.N), "bytes/msg")
		})
	}
}

func marketTape(b *testing.B, symbols, count int) string {
	w, path := create(b, Options{})
	writeMarket(b, w, symbols, func() bool { count--; return count >= 0 })
	return path
}

func BenchmarkRead(b *testing.B) {
	for _, symbols := range []int{100, 8000} {
		b.Run(fmt.Sprint(symbols, "-symbols"), func(b *testing.B) {
			path := marketTape(b, symbols, 2<<20)
			for r := open(b, path); b.Loop(); {
				if _, err := r.Next(); err == io.EOF {
					r = open(b, path)
				} else if err != nil {
					b.Fatal(err)
				}
			}
			reportRate(b)
		})
	}
}

// BenchmarkSeek goes to times all over a tape, which should take no longer at ten times the size.
func BenchmarkSeek(b *testing.B) {
	for _, count := range []int{2e6, 20e6} {
		b.Run(fmt.Sprint(count, "-messages"), func(b *testing.B) {
			path := marketTape(b, 100, count)
			for i := int64(0); b.Loop(); i++ {
				r, err := Open(path)
				must(b, err)
				first, last := r.Span()
				must(b, r.StartAt(first+(last-first)/101*(1+i*37%100)))
				_, err = r.Next()
				must(b, err)
				must(b, r.Close())
			}
		})
	}
}
