package tickfile_test

import (
	"archive/tar"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/klauspost/compress/gzip"

	"github.com/tickbus/tickbus/client/tickfile"
	"github.com/tickbus/tickbus/internal/testfiles"
)

const goog = "lobster/GOOG_2012-06-21_34200000_57600000_message_10.csv.gz"

func TestRealITCHGivesItsKnownBookAndTrades(t *testing.T) {
	got := readFile(testfiles.Path(t, "itch/aapl-20200130-first10k.itch"))
	got.wantWarnings(t)
	const want = "<nil> 10000 215 1089 81556 25 @ 320.14, 100 @ 320.3"
	if facts := fmt.Sprint(got.err, got.stats.Records, got.stats.LiveOrders, got.trades, got.shares, " ", got.top("AAPL")); facts != want {
		t.Errorf("got %s, want %s", facts, want)
	}
}

func TestITCHFromAToolThatWritesNoLengths(t *testing.T) {
	got := readFile(testfiles.Path(t, "itch/SYNTHETIC-ritch-ex20101224.itch.gz"))
	got.wantWarnings(t, "never added")
	if got.err != nil || got.stats.Records != 12_012 || got.stats.UnknownOrders != 117 || len(got.books) != 3 {
		t.Errorf("error %v, stats %+v, %d books", got.err, got.stats, len(got.books))
	}
}

// capturedITCH returns the messages in a capture of MoldUDP64 over tagged Ethernet.
func capturedITCH(capture []byte) (messages []byte) {
	const fileHeader, packetHeader, protocolHeaders = 24, 16, 18 + 20 + 8 + 20
	for rest := capture[fileHeader:]; len(rest) > 0; {
		packet := rest[packetHeader:][:binary.LittleEndian.Uint32(rest[8:])]
		rest = rest[packetHeader+len(packet):]
		blocks := packet[protocolHeaders:]
		for range binary.BigEndian.Uint16(packet[protocolHeaders-2:]) {
			size := 2 + binary.BigEndian.Uint16(blocks)
			messages, blocks = append(messages, blocks[:size]...), blocks[size:]
		}
	}
	return messages
}

func TestITCHMessagesFromTheWire(t *testing.T) {
	got := readBytes(capturedITCH(must(os.ReadFile(testfiles.Path(t, "itch/moldudp64-multiple-packets.pcap")))))
	if got.err != nil || got.stats.Records != 39 || got.stats.LiveOrders+got.stats.UnknownOrders < 37 {
		t.Errorf("error %v, stats %+v", got.err, got.stats)
	}
	var messages []byte
	archive := tar.NewReader(bytes.NewReader(must(os.ReadFile(testfiles.Path(t, "itch/moldudp64-20230822-per-type-pcaps.tar")))))
	for _, err := archive.Next(); err == nil; _, err = archive.Next() {
		messages = append(messages, capturedITCH(must(io.ReadAll(archive)))...)
	}
	if got = readBytes(messages); got.err != nil || got.stats.Records != 71 {
		t.Errorf("error %v, stats %+v", got.err, got.stats)
	}
}

func TestAWholeLOBSTERDayIsEveryRowInTurn(t *testing.T) {
	path := testfiles.Path(t, goog)
	book := string(must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(must(os.ReadFile(bookPath(path)))))))))
	got := followRows(t, path, book)
	const want = "147916 11678 706125 200 @ 565.12, 42 @ 565.22"
	if facts := fmt.Sprint(strings.Count(book, "\n"), got.trades, got.shares, " ", got.top("GOOG")); facts != want {
		t.Errorf("got %s, want %s", facts, want)
	}
}

func TestLOBSTERWithFiftyLevelsAndEmptyOnes(t *testing.T) {
	path := bookPath(testfiles.Path(t, "lobster/AAPL_2012-06-21_head_message_50.csv"))
	followRows(t, path, string(must(os.ReadFile(path))))
}

func BenchmarkLOBSTER(b *testing.B) {
	path := testfiles.Path(b, goog)
	benchmark(b, func() (*tickfile.Reader, error) { return tickfile.Open(path, tickfile.Options{}) })
}
