package distributor_test

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tickbus/tickbus/client"
	"github.com/tickbus/tickbus/distributor"
)

type site struct {
	*distributor.Distributor
	t      *testing.T
	config distributor.Config
	bus    *client.Bus
}

func startSite(t *testing.T, change ...func(*distributor.Config)) *site {
	dir := must(os.MkdirTemp("", "tickbus"))
	s := &site{t: t, config: distributor.Config{
		Socket: filepath.Join(dir, "bus"), DataDir: dir, HTTP: "127.0.0.1:0", HTTPHosts: []string{"bus.example.com"}, Fresh: true, Logger: slog.New(slog.DiscardHandler),
	}}
	for _, c := range change {
		c(&s.config)
	}
	s.Distributor = must(distributor.Start(s.config))
	s.bus = must(client.Connect(t.Context(), s.Addr(), client.Logger(s.config.Logger)))
	t.Cleanup(func() { _, _, _ = s.bus.Close(), s.Close(), os.RemoveAll(dir) })
	return s
}

// ask posts a body if there is one. Headers are names and values in turn.
func (s *site) ask(path, body string, headers ...string) (status int, reply string) {
	method := map[bool]string{true: http.MethodGet, false: http.MethodPost}[body == ""]
	req := must(http.NewRequestWithContext(s.t.Context(), method, s.HTTPAddr()+path, strings.NewReader(body)))
	for pair := range slices.Chunk(headers, 2) {
		if req.Header.Set(pair[0], pair[1]); pair[0] == "Host" {
			req.Host = pair[1]
		}
	}
	req.Close = true
	response := must(http.DefaultClient.Do(req))
	defer func() { _ = response.Body.Close() }()
	return response.StatusCode, string(must(io.ReadAll(response.Body)))
}

func (s *site) expect(status int, part, path, body string, headers ...string) {
	s.t.Helper()
	if got, reply := s.ask(path, body, headers...); got != status || !strings.Contains(reply, part) {
		s.t.Errorf("%s %q: got %d %s, want %d and %q", path, headers, got, reply, status, part)
	}
}

func (s *site) publish(feed string, topics ...string) *client.Publisher {
	pub := must(s.bus.Publisher(s.t.Context(), feed, client.RingSize(64<<10)))
	for _, name := range topics {
		if err := must(pub.Topic(name)).Image(nil); err != nil {
			s.t.Fatal(err)
		}
	}
	return pub
}

func TestTheAPIChecksHostsOriginsAndRights(t *testing.T) {
	s := startSite(t)
	_, _ = s.publish("OURS", "A").Close(), s.publish("THEIRS", "A").Close()
	const drop, dropOurs = "/api/v1/last-values/delete", `{"feed":"OURS","patterns":["*"]}`
	expect := s.expect
	expect(200, "THEIRS", "/api/v1/status", "")
	expect(200, "ok", "/healthz", "", "Host", "Bus.Example.com:80")
	expect(403, "--http-host", "/api/v1/status", "", "Host", "rebound.example.com")
	expect(403, "--http-origin", "/api/v1/status", "", "Origin", "http://127.0.0.1:1")
	expect(403, "--http-origin", "/api/v1/status", "", "Origin", "null")
	expect(403, "another site", "/api/v1/queues", "", "Sec-Fetch-Site", "cross-site") // an image has no Origin
	expect(403, "another site", "/metrics", "", "Sec-Fetch-Site", "same-site")
	expect(200, "<html", "/", "", "Sec-Fetch-Site", "cross-site") // a link
	expect(200, "THEIRS", "/api/v1/status", "", "Sec-Fetch-Site", "same-origin")
	expect(403, "admin right", drop, dropOurs)
	expect(403, "admin right", "/api/v1/queues/declare", `{"queue":"Q"}`)
	expect(403, "admin right", "/api/v1/credentials", "")
	expect(400, "limit", "/api/v1/topics?feed=OURS&limit=1001", "")
	expect(400, "parameters", "/api/v1/status?feed=50%", "")
	expect(404, "no GET", "/api/v2/status", "")

	as := s.bearer("desk", distributor.Rights{Subscribe: []string{"OURS"}, Admin: []string{"OURS"}})
	expect(401, "credentials", "/api/v1/status", "")
	expect(401, "not accepted", "/api/v1/status", "", "Authorization", "Bearer wrong")
	expect(200, "ok", "/healthz", "")
	if _, reply := s.ask("/api/v1/status", "", as...); strings.Contains(reply, "THEIRS") {
		t.Errorf("the status shows another's feed: %s", reply)
	}
	expect(403, "subscribe right", "/api/v1/topics?feed=THEIRS", "", as...)
	expect(403, "subscribe right", "/api/v1/topic?feed=THEIRS&topic=A", "", as...)
	expect(403, "admin right", "/api/v1/credentials", "", as...)
	expect(200, `"reason":"ended"`, "/api/v1/topic?feed=OURS&topic=A", "", as...)
	expect(200, `"deleted":1`, drop, dropOurs, as...)
}

func TestTopicsArePagedByNameAcrossSourcesAndLastValues(t *testing.T) {
	s := startSite(t)
	var names []string
	for i := range 100 {
		names = append(names, fmt.Sprintf("Öl%02d", i*37%100))
	}
	_ = s.publish("F", names[:40]...).Close()
	s.publish("F", names[30:]...)
	s.publish("F", "other", names[99])
	var got []string
	for after, more := "", true; more; {
		var page struct {
			Topics []string
			More   bool
		}
		_, reply := s.ask("/api/v1/topics?feed=F&search=%C3%B6L&limit=7&after="+after, "")
		if err := json.Unmarshal([]byte(reply), &page); err != nil || len(page.Topics) == 0 || len(page.Topics) > 7 {
			t.Fatalf("got %s", reply)
		}
		got, more, after = append(got, page.Topics...), page.More, strings.Replace(page.Topics[len(page.Topics)-1], "Ö", "%C3%96", 1)
	}
	if slices.Sort(names); !slices.Equal(got, names) {
		t.Errorf("got %q", got)
	}
}
