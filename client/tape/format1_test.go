package tape

import (
	"bytes"
	"os"
	"slices"
	"testing"

	"github.com/tickbus/tickbus/client/jsonform"
	"github.com/tickbus/tickbus/internal/message"
)

// golden is an invented feed with every kind of block, column and body. Never
// write it again: it stands for the tapes that users already have.
const golden = "testdata/format1.tape"

func TestFormat1StaysReadable(t *testing.T) {
	r := open(t, golden)
	if a := r.About(); a.Feed != "DEMO" || !slices.Equal(a.Patterns, []string{"*"}) || a.Zone.String() != "America/New_York" {
		t.Errorf("got %+v", a)
	}
	all := readSound(t, r)
	var lines []byte
	for i := range all {
		lines = jsonform.Append(lines, &all[i])
	}
	want, err := os.ReadFile("testdata/format1.jsonl")
	if must(t, err); !bytes.Equal(lines, want) {
		t.Errorf("the tape reads as:\n%s", lines)
	}

	all = slices.DeleteFunc(all, func(m message.Message) bool { return m.Source != 7 || m.Kind == message.StatusChange })
	r = open(t, golden)
	must(t, r.StartAt(all[len(all)-3].Time))
	sought := slices.DeleteFunc(readSound(t, r), func(m message.Message) bool { return m.Source != 7 || m.Kind == message.StatusChange })
	if len(sought) > 10 || !booksOf(t, sought).equal(booksOf(t, all)) {
		t.Errorf("a seek gives %q", outline(sought))
	}
}
