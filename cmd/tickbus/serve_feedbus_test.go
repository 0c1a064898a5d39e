package main

import (
	"io"
	"net"
	"regexp"
	"strings"
	"testing"
	"time"
)

func TestServeSpeaksFeedbus(t *testing.T) {
	t.Parallel()
	const app = "[[application]]\nname = 'legacy'\npublish = ['LSE']\nsubscribe = ['LSE']\n"
	for name, args := range map[string]func(*testBus) []string{
		"flag": func(*testBus) []string { return []string{"--feedbus", "127.0.0.1:0"} },
		"file": func(b *testBus) []string {
			return []string{"--config", b.put("bus.toml", "[feedbus]\nlisten = '127.0.0.1:0'\napp = 'legacy'\n"+app)}
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := noBus(t)
			server := b.start(append([]string{"serve"}, args(b)...)...).awaitLog("listening for feedbus on 127.0.0.1:")
			conn, err := net.Dial("tcp", regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(server.stderr.String()))
			b.must(err)
			defer func() { _ = conn.Close() }()
			b.must(conn.SetDeadline(time.Now().Add(patience)))
			_, err = io.WriteString(conn, "\x00\x00\x03LSE\x00\x03VOD\x01\x00\x00\x00\x0571.25"+"\x04\x00\x03LSE\x00\x04BARC\x01")
			b.must(err)
			b.awaitSubscribers("LSE", 1)
			if out := b.run("get", "LSE") + b.run("status"); !strings.Contains(out, "71.25") || !strings.Contains(out, "feedbus") {
				t.Errorf("get and status say:\n%s", out)
			}
			b.run("pub", "LSE", "BARC", "172.50")
			const image = "\x00\x00\x03LSE\x00\x04BARC\x01\x00\x00\x00"
			want := image + "\x06172.50" + image + "\x00"
			got := make([]byte, len(want))
			if _, err := io.ReadFull(conn, got); err != nil || string(got) != want {
				t.Errorf("got %q and %v, want %q", got, err, want)
			}
		})
	}
}

func TestServeChecksTheFeedbusSettings(t *testing.T) {
	t.Parallel()
	b := noBus(t)
	guarded := b.put("bus.toml", "[[application]]\nname = 'legacy'\n")
	for want, args := range map[string][]string{
		"must be HOST:PORT":           {"--feedbus", "9775"},
		"neither TLS nor credentials": {"--feedbus", ":9775", "--config", guarded, "--feedbus-app", "legacy"},
		"with --feedbus-app":          {"--feedbus", "127.0.0.1:0", "--config", guarded},
		`"typo" is not in the config`: {"--feedbus", "127.0.0.1:0", "--config", guarded, "--feedbus-app", "typo"},
		"the configuration is good":   {"--feedbus", ":9775", "--insecure"},
	} {
		b.start(append([]string{"serve", "--check"}, args...)...).awaitLog(want)
	}
}
