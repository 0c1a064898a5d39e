package tickfile_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"os"
	"strings"
	"testing"

	"github.com/tickbus/tickbus/client/market"
	"github.com/tickbus/tickbus/client/tickfile"
	"github.com/tickbus/tickbus/internal/testfiles"
)

// krakenMessage is a snapshot or an update of one pair's book.
type krakenMessage struct {
	pair, checksum string
	// The decimals of its prices and sizes as sent, which the checksum counts.
	priceDecimals, sizeDecimals int8
}

// krakenAsTable rewrites a capture of Kraken's book channel as a table of
// updates, in which each message has a time of its own.
func krakenAsTable(capture []byte) (table []byte, messages []krakenMessage) {
	table = []byte("time,symbol,snapshot,side,price,size\n")
	decimals := func(number string) int8 { return int8(len(number) - 1 - strings.Index(number, ".")) }
	for line := range bytes.Lines(capture) {
		if line[0] != '[' {
			continue
		}
		var parts []json.RawMessage
		var body struct {
			AS, BS, A, B [][]string
			C            string
		}
		var m krakenMessage
		must(0, json.Unmarshal(line, &parts))
		must(0, json.Unmarshal(parts[len(parts)-1], &m.pair))
		for _, part := range parts[1 : len(parts)-2] {
			must(0, json.Unmarshal(part, &body))
		}
		for side, levels := range map[string][][]string{"ask": append(body.AS, body.A...), "bid": append(body.BS, body.B...)} {
			for _, l := range levels {
				table = fmt.Appendf(table, "%d,%s,%t,%s,%s,%s\n", 1_600_000_000+len(messages), m.pair, body.C == "", side, l[0], l[1])
				m.priceDecimals, m.sizeDecimals = decimals(l[0]), decimals(l[1])
			}
		}
		m.checksum = body.C
		messages = append(messages, m)
	}
	return table, messages
}

func (m krakenMessage) checksumOf(book *market.Book) string {
	var digits []byte
	for _, side := range []func(int) (market.Level, bool){book.Ask, book.Bid} {
		for i := range 10 {
			if l, ok := side(i); ok {
				price, _ := l.Price.Scaled(-m.priceDecimals)
				size, _ := l.Size.Scaled(-m.sizeDecimals)
				digits = fmt.Appendf(digits, "%d%d", price, size)
			}
		}
	}
	return fmt.Sprint(crc32.ChecksumIEEE(digits))
}

func TestBooksMatchKrakensOwnChecksums(t *testing.T) {
	table, messages := krakenAsTable(must(os.ReadFile(testfiles.Path(t, "ticks/kraken-book.jsonl"))))
	r, s, checked := must(tickfile.NewReader(bytes.NewReader(table), "kraken", tickfile.Options{})), new(subscriber), 0
	for i, m := range messages {
		must(0, s.take(must(r.Next())))
		if m.checksum == "" {
			continue
		}
		if checked++; m.checksumOf(s.books[m.pair]) != m.checksum {
			t.Fatalf("message %d: the book of %s has the checksum %s, but Kraken's is %s", i+1, m.pair, m.checksumOf(s.books[m.pair]), m.checksum)
		}
	}
	if checked != 4269 || len(s.books) != 10 {
		t.Errorf("checked %d updates of %d books", checked, len(s.books))
	}
}
