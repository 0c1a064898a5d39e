package zbus

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/tickbus/tickbus/internal/wire"
)

func readAll(from io.Reader) (all []*request) {
	for in := bufio.NewReaderSize(from, 16); ; {
		r := &request{}
		if r.readHead(in) != nil || r.readBody(in, func() {}) != nil {
			return all
		}
		all = append(all, r)
	}
}

// checkFraming has net/http read a response, as exactly one, with no header but its own.
func checkFraming(t *testing.T, r *response) {
	text := r.appendTo(nil)
	in := bufio.NewReader(bytes.NewReader(text))
	parsed, err := http.ReadResponse(in, nil)
	if err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	body, err := io.ReadAll(parsed.Body)
	rest, _ := io.ReadAll(in)
	head, _, _ := bytes.Cut(text, []byte("\r\n\r\n"))
	if lines := len(r.headers) + 1; err != nil || !bytes.Equal(body, r.body) || len(rest) > 0 ||
		bytes.Count(head, []byte("\r")) != lines || bytes.Count(head, []byte("\n")) != lines || len(parsed.Header["Id"]) > 1 || parsed.Header["Token"] != nil {
		t.Fatalf("%q does not stand for %+v: %v", text, r, err)
	}
}

func FuzzRequests(f *testing.F) {
	f.Add("GET / HTTP/1.1\r\ncmd: produce\r\nmq: Q\r\ncontent-length: 2\r\n\r\nhiGET /consume/?mq=Q&&id=%41+b&token=t HTTP/1.0\n\n")
	f.Add("HTTP/1.1 200 OK\r\ncmd: route\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\na: b\r\n\r\n")
	f.Fuzz(func(t *testing.T, stream string) {
		all := readAll(strings.NewReader(stream))
		if !slices.EqualFunc(all, readAll(iotest.OneByteReader(strings.NewReader(stream))), func(a, b *request) bool {
			return a.target == b.target && slices.Equal(a.headers, b.headers) && bytes.Equal(a.body, b.body)
		}) {
			t.Fatal("the requests depend on how the stream is cut")
		}
		for _, r := range all {
			if _, err := r.command(); len(r.headers) > maxHeaders || len(r.body) > wire.MaxQueueBody {
				t.Fatalf("it took %d headers and %d bytes, with the error %v", len(r.headers), len(r.body), err)
			}
			m := r.message()
			r.last = false
			checkFraming(t, r.reply(http.StatusOK, nil).carrying(&m))
		}
	})
}

func FuzzStoredMessages(f *testing.F) {
	f.Add("a\r\nb: c", " \n", "Content-Length", "1")
	f.Add("", "\xff", "a:\r\n", "\r\n\r\n")
	f.Fuzz(func(t *testing.T, id, tag, name, value string) {
		m := wire.QueueMessage{Tag: tag, Headers: []wire.Header{{Name: name, Value: value}}, Body: []byte(value)}
		checkFraming(t, (&response{status: http.StatusOK}).with("id", id).carrying(&m))
	})
}
