package replay_test

import (
	"errors"
	"testing"
	"time"

	"github.com/tickbus/tickbus/client"
	"github.com/tickbus/tickbus/client/replay"
	"github.com/tickbus/tickbus/client/tape"
	"github.com/tickbus/tickbus/client/tickfile"
)

// marketTape has one message for each of the benchmark's operations.
func marketTape(b *testing.B) (*world, string) {
	w := newWorld(b)
	return w, w.convert(w.generate(tickfile.GenerateOptions{Symbols: 100, Count: int64(b.N)}))
}

func reportRate(b *testing.B) { b.ReportMetric(float64(b.N)/b.Elapsed().Seconds()/1e6, "M-msgs/s") }

// publishTo times a replay onto the bus, with a handler on another goroutine.
func (w *world) publishTo(b *testing.B, r *replay.Replay, handler func(*client.Message)) replay.Stats {
	session, done := w.subscribe("F", handler, client.UntilEnd()), make(chan error)
	pub, err := w.bus.Publisher(w.ctx, "F", client.WithCodec(client.Market), client.Lossless(w.ctx))
	w.must(err)
	go func() { done <- session.Run(w.ctx) }()
	b.ResetTimer()
	stats, err := r.Publish(w.ctx, func(client.Codec) (*client.Publisher, error) { return pub, nil })
	w.must(errors.Join(err, r.Close(), <-done))
	return stats
}

// BenchmarkRecord is a recorder on a lossless feed. It needs two cores.
func BenchmarkRecord(b *testing.B) {
	w, path := marketTape(b)
	writer, _ := w.create(tape.Options{})
	w.publishTo(b, w.open(fullSpeed, path), func(m *client.Message) { _ = writer.Write(m) }) // Close tells
	w.must(writer.Close())
	reportRate(b)
}

// BenchmarkReplay is a tape to a subscriber, over the bus. It needs two cores.
func BenchmarkReplay(b *testing.B) {
	w, path := marketTape(b)
	w.publishTo(b, w.open(fullSpeed, path), func(*client.Message) {})
	reportRate(b)
}

// BenchmarkRun is a tape to a handler, with no bus.
func BenchmarkRun(b *testing.B) {
	w, path := marketTape(b)
	r := w.open(fullSpeed, path)
	b.ResetTimer()
	_, err := r.Run(w.ctx, func(*client.Message) {})
	w.must(err)
	reportRate(b)
}

// BenchmarkPacing publishes a tape whose messages are 50 µs apart.
func BenchmarkPacing(b *testing.B) {
	w := newWorld(b)
	writer, path := w.create(tape.Options{})
	_, err := w.generate(tickfile.GenerateOptions{Symbols: 100, Count: int64(b.N)}).Each(w.ctx, func(e *tape.Entry) error {
		return writer.WriteAt(&e.Message, int64(e.Seq)*int64(50*time.Microsecond))
	})
	w.must(errors.Join(err, writer.Close()))
	stats := w.publishTo(b, w.open(replay.Options{}, path), func(*client.Message) {})
	b.ReportMetric(float64(stats.LateP50), "p50-ns-late")
	b.ReportMetric(float64(stats.LateP99), "p99-ns-late")
}
