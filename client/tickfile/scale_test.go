package tickfile_test

import (
	"bytes"
	"fmt"
	"io"
	"runtime"
	"testing"

	"github.com/tickbus/tickbus/client/tickfile"
)

// generated writes so many records of each format, for about 1,000 live orders or levels.
var generated = []struct {
	name  string
	write func(records int) []byte
}{
	{"itch", func(n int) []byte { return itchDay(1, 10, 1000, n).bytes }},
	{"pcap", func(n int) []byte { return captureOf(itchDay(1, 10, 1000, n)) }},
	{"dbn", func(n int) []byte { return dbnDay(1, 10, 1000, n).bytes }},
	{"csv", func(n int) []byte {
		return appendRows([]byte("time,symbol,side,price,size\n"), n, "%d,S%d,bid,96%02d.25,0.%03d\n")
	}},
	{"json", func(n int) []byte {
		return append(appendRows([]byte("["), n, `{"time":%d,"symbol":"S%d","side":"buy","price":96%02d.25,"size":1.%03d},`), ']')
	}},
}

func appendRows(text []byte, count int, format string) []byte {
	for i := range count {
		text = fmt.Appendf(text, format, 1_600_000_000_000+i/4, i%10, i/10%100, i%997)
	}
	return text
}

// drain reads to the end, and returns the count of records.
func drain(t testing.TB, r *tickfile.Reader) int64 {
	for {
		if _, err := r.Next(); err == io.EOF {
			return r.Stats().Records
		} else if err != nil {
			t.Fatal(err)
		}
	}
}

func TestMemoryDoesNotFollowTheLengthOfAFile(t *testing.T) {
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	for _, g := range generated {
		var kept [2]int64
		for i, records := range []int{10_000, 100_000} {
			data := g.write(records)
			before := heap()
			r := must(tickfile.NewReader(bytes.NewReader(data), "X", tickfile.Options{}))
			if read := drain(t, r); read < int64(records) {
				t.Errorf("%s: read %d of %d records", g.name, read, records)
			}
			kept[i] = heap() - before
			must(0, r.Close())
			runtime.KeepAlive(data)
		}
		// Four bytes a record would be more than this.
		if kept[1] > kept[0]+300<<10 {
			t.Errorf("%s: the reader keeps %d bytes, but %d for a tenth of the file", g.name, kept[1], kept[0])
		}
	}
}

// benchmark reads whole files, and reports the rate of records.
func benchmark(b *testing.B, open func() (*tickfile.Reader, error)) {
	var records int64
	for b.Loop() {
		r := must(open())
		records += drain(b, r)
		must(0, r.Close())
	}
	b.ReportMetric(float64(records)/b.Elapsed().Seconds()/1e6, "Mrecords/s")
}

func benchmarkBytes(b *testing.B, data []byte) {
	benchmark(b, func() (*tickfile.Reader, error) {
		return tickfile.NewReader(bytes.NewReader(data), "X", tickfile.Options{})
	})
}

// BenchmarkITCH picks orders evenly, which is harder on the caches than a real day.
func BenchmarkITCH(b *testing.B) {
	for _, c := range []struct{ symbols, live, messages int }{{100, 10_000, 1_000_000}, {8000, 2_000_000, 10_000_000}} {
		b.Run(fmt.Sprint("live=", c.live), func(b *testing.B) { benchmarkBytes(b, itchDay(1, c.symbols, c.live, c.messages).bytes) })
	}
}

// BenchmarkLength shows that a file ten times as long is read at the same rate.
func BenchmarkLength(b *testing.B) {
	for _, g := range generated {
		for _, records := range []int{500_000, 5_000_000} {
			b.Run(fmt.Sprint(g.name, "/records=", records), func(b *testing.B) { benchmarkBytes(b, g.write(records)) })
		}
	}
}
