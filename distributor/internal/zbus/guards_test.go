//go:build linux

package zbus_test

import (
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tickbus/tickbus/client/queue"
	"github.com/tickbus/tickbus/distributor"
	"github.com/tickbus/tickbus/distributor/internal/zbus"
)

func TestBadValuesAreRefusedAndTheConnectionStays(t *testing.T) {
	t.Parallel()
	p := newWorld(t).dial().do("cmd=declare_mq mq=Q")
	for request, why := range map[string]string{
		"cmd=produce mq=Q id=" + strings.Repeat("i", 40):          "limit of 39",
		"cmd=produce mq=Q ack=0 tag=" + strings.Repeat("t", 128):  "limit of 127",
		"cmd=produce mq=Q tag=\xff":                               "not UTF-8",
		"cmd=produce mq=Q ack=perhaps":                            "ack must be",
		"cmd=produce":                                             "mq is missing",
		"cmd=consume":                                             "mq is missing",
		"cmd=remove_mq":                                           "mq is missing",
		"cmd=remove_mq mq=Q consume_group=":                       "consume_group is empty",
		"cmd=consume mq=Q consume_window=65537":                   "0 to 65536",
		"cmd=declare_mq mq=R flag=-1":                             "flag is",
		"cmd=declare_mq mq=R consume_start_time=9999999999999999": "consume_start_time is",
		"cmd=declare_mq mq=" + strings.Repeat("q", 256):           "255",
	} {
		p.send(request).gets(400, why)
	}
	for _, query := range []string{"id=a%0d%0ab:c", "tag=a%0a", "a%0ab=c", "x=%00", "x=%20y", "x=%zz", "id=1&id=2"} {
		p.raw("GET /produce?mq=Q&"+query+" HTTP/1.1\r\n\r\n").gets(400, "Bad format")
	}
	p.send("cmd=query_mq mq=R").gets(404)
	p.do("cmd=produce mq=Q id=" + strings.Repeat("i", 39) + " tag=" + strings.Repeat("t", 127) + "|" + strings.Repeat("b", 1<<20))
	p.send("cmd=query_mq mq=Q").gets(200, `"unconsumedMsgCount":1`)
}

func TestBrokenFramingEndsTheConnection(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	const head = "GET /ping HTTP/1.1\r\n"
	for request, status := range map[string]int{
		"hello\r\n":                                                                          400,
		"HEAD /consume?mq=Q HTTP/1.1\r\n\r\n":                                                405,
		head + "no colon\r\n\r\n":                                                            400,
		head + "a: b\rc: d\r\n\r\n":                                                          400,
		head + "content-length: -1\r\n\r\n":                                                  400,
		head + "content-length: 1048577\r\n\r\n":                                             413,
		head + "a: " + strings.Repeat("b", 32<<10):                                           431,
		head + strings.Repeat("a: b\r\n", 257):                                               431,
		head + "content-length: 1\r\ncontent-length: 2\r\n\r\n":                              400,
		head + "content-length: 1\r\ntransfer-encoding: chunked\r\n\r\n":                     400,
		head + "transfer-encoding: chunked\r\n\r\nzz\r\n":                                    400,
		head + "transfer-encoding: chunked\r\n\r\n100001\r\n" + strings.Repeat("b", 1<<20+1): 413,
	} {
		p := w.dial().raw(request + frame("cmd=ping"))
		p.gets(status, "connection: close")
		p.closed()
	}
}

func TestStoredTextCannotForgeAHeader(t *testing.T) {
	t.Parallel()
	p := newWorld(t).dial().do("cmd=declare_mq mq=Q")
	_, err := queue.Named(p.bus, "Q").Produce(p.ctx, queue.Message{ID: "a\r\nid: b", Tag: " t\u2028", Body: []byte("body"), Headers: map[string]string{
		"": "nameless", "Content-Length": "0", "ID": "x", "Token": "x", "transfer-encoding": "chunked", "b:\r\nc": "d\r\n\r\n\x1b", "Price": "100% é",
	}})
	p.ok(err)
	p.send("cmd=consume mq=Q id=1").exactly("HTTP/1.1 200 OK\nid: 1\nmq: Q\nrawid: a%0d%0aid: b\noffset: 1\nsender: <id>\nserver: " + p.server.ZbusAddr() +
		"\nremote-addr: local\ntag: %20t%e2%80%a8\nprice: 100% é\nb%3a%0d%0ac: d%0d%0a%0d%0a%1b\ncontent-length: 4\n\nbody")
}

func TestAWebPageCanDoNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t, func(c *distributor.Config) { c.HTTPHosts = []string{"bus.example"} })
	p := w.dial().do("cmd=declare_mq mq=Q")
	const local = "Host: localhost:15555\r\n"
	for _, headers := range []string{
		local + "Origin: null", local + "Referer: http://page.example/", local + "Sec-Fetch-Site: cross-site",
		"Host: 0.0.0.0:15555\r\nUser-Agent: Mozilla/5.0", "Host: rebound.example:15555\r\ncmd: remove_mq\r\nmq: Q",
	} {
		page := w.dial().raw("GET /remove_mq/?mq=Q HTTP/1.1\r\n" + headers + "\r\n\r\n" + frame("cmd=remove_mq mq=Q"))
		page.gets(403, "access denied")
		page.closed()
	}
	p.do("cmd=produce mq=Q host=bus.example:15555", "cmd=produce mq=Q origin=desk", "cmd=produce mq=Q host=[::1] sec-fetch-mode=cors")
}

func TestRightsAreEachRequestsOwnUntilRevoked(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	before := w.dial().do("cmd=declare_mq mq=Q", "cmd=declare_mq mq=hidden").send("cmd=consume mq=Q").silent()
	token := func(app string, rights distributor.Rights) (headers, id string) {
		secret, token, err := w.config.CreateToken(app, rights)
		w.ok(err)
		w.ok(w.server.Reload(w.config))
		return " appid=" + app + " token=" + secret, token.ID
	}
	writer, _ := token("writer", distributor.Rights{Publish: []string{"queue:Q"}})
	reader, id := token("reader", distributor.Rights{Subscribe: []string{"queue:Q"}})
	before.gets(403, "revoked") // the bus is no longer open

	p := w.dial().do("cmd=ping", "cmd=declare_mq mq=Q"+writer)
	for _, refused := range []string{
		"cmd=produce mq=Q", "cmd=query_mq", "cmd=ping token=wrong", "cmd=produce mq=Q" + strings.Replace(writer, "writer", "reader", 1),
		"cmd=produce mq=Q ack=false" + reader, "cmd=consume mq=Q" + writer, "cmd=declare_mq mq=Q consume_group=G" + writer,
		"cmd=remove_mq mq=Q" + reader, "cmd=query_mq mq=hidden" + reader,
	} {
		p.send(refused).gets(403, "access denied")
	}
	if all := p.send("cmd=query_mq"+reader).gets(200, `"Q"`); strings.Contains(all.body, "hidden") {
		t.Fatal(all.body)
	}

	p.send("cmd=produce mq=Q id=call ack=false" + writer)
	service := w.dial().send("cmd=consume mq=Q" + reader)
	call := service.gets(200, "appid: writer")
	if strings.Contains(call.bytes, "tb_") {
		t.Fatalf("the token is passed on: %q", call.bytes)
	}
	route := "cmd=route id=call recver=" + call.headers["sender"]
	w.dial().send(route+"|a stranger's", "cmd=ping").gets(200)
	service.send(route + "|the service's")
	p.gets(200, "the service's")

	service.send("cmd=consume mq=Q id=poll"+reader, "cmd=ping").gets(200)
	_, err := w.config.RevokeTokens("reader", id)
	w.ok(err)
	w.ok(w.server.Reload(w.config))
	p.do("cmd=produce mq=Q id=kept" + writer)
	service.gets(403, "id: poll", "revoked")
	service.send(route+"|too late", "cmd=consume mq=Q"+reader).gets(403, "not accepted")
	successor, _ := token("successor", distributor.Rights{Subscribe: []string{"queue:Q"}})
	p.takes("mq=Q"+successor, "kept")
}

func TestAConnectionHasSixteenCredentialsAtMost(t *testing.T) {
	t.Parallel()
	var secrets []string
	p := newWorld(t, func(c *distributor.Config) {
		for range 17 {
			secret, _, err := c.CreateToken("desk", distributor.Rights{Publish: []string{"queue:Q"}})
			if secrets = append(secrets, secret); err != nil {
				t.Fatal(err)
			}
		}
	}).dial()
	for _, secret := range secrets[1:] {
		p.do("cmd=ping token=" + secret)
	}
	p.send("cmd=ping token="+secrets[0]).gets(400, "limit of 16")
}

func TestBeyondLoopbackItNeedsTLSAndCredentials(t *testing.T) {
	file := filepath.Join(t.TempDir(), "bus.toml")
	for address, want := range map[string]string{":15555": "needs TLS", "15555": "HOST:PORT"} {
		if err := os.WriteFile(file, fmt.Appendf(nil, "[zbus]\nlisten = %q\n", address), 0o600); err != nil {
			t.Fatal(err)
		}
		config, err := distributor.LoadConfig(file)
		if err == nil {
			err = config.Check()
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got the error %v, want %q", address, err, want)
		}
	}
}

func TestStalledClientsAreCutOff(t *testing.T) {
	zbus.Lower(t, 1024, 100*time.Millisecond, patience)
	w := newWorld(t)
	for _, p := range []*peer{w.dial(), w.dial().raw("GET / HT"), w.dial().raw("GET / HTTP/1.1\r\ncontent-length: 2\r\n\r\na")} {
		p.gets(408)
		p.closed()
	}
}

func TestConnectionsAreLimited(t *testing.T) {
	zbus.Lower(t, 1, patience, patience)
	p := newWorld(t).dial().do("cmd=ping")
	p.dial().gets(503, "limit of 1 connections")
	p.do("cmd=ping")
}

func TestAClientThatDoesNotReadDelaysNobodyAndLosesNothing(t *testing.T) {
	zbus.Lower(t, 1024, patience, time.Second)
	const count = 12 // more than a socket's buffers hold
	p, body := newWorld(t).dial().do("cmd=declare_mq mq=Q"), strings.Repeat("x", 1<<20)
	for i := range count {
		p.do(fmt.Sprintf("cmd=produce mq=Q id=%d|%s", i, body))
	}
	stalled := p.dial()
	p.ok(stalled.Conn.(*net.TCPConn).SetReadBuffer(64 << 10))
	stalled.raw(strings.Repeat(frame("cmd=consume mq=Q"), count))
	p.until("Q", func(g *queue.GroupInfo) bool { return g.Backlog < count })
	p.do("cmd=ping")
	p.until("Q", func(g *queue.GroupInfo) bool { return len(g.Consumers) == 0 }) // it has been cut off

	info, err := queue.Named(p.bus, "Q").Group("").Info(p.ctx)
	p.ok(err)
	left := int(info.Backlog + info.Uncommitted)
	written, _ := io.Copy(io.Discard, stalled.Conn) // it may end in a reset, which drops what was written
	if left == 0 || int(written>>20) > count-left {
		t.Fatalf("%d messages are left, after %d bytes were written", left, written)
	}
	for i := count - left; i < count; i++ {
		p.takes("mq=Q", fmt.Sprint(i))
	}
}
