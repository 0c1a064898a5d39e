package main

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"strings"
	"syscall"
	"testing"

	natsserver "github.com/nats-io/nats-server/v2/server"

	"github.com/tickbus/tickbus/client"
)

func TestTheJSONLogHasNoSecretsAndNoFloods(t *testing.T) {
	t.Parallel()
	b := noBus(t)
	token := strings.TrimSpace(b.run("token", "create", "desk", "--data", b.dir, "--publish", "F", "--subscribe", "F"))
	server := b.start("serve", "--data", b.dir, "--log-format", "json").awaitLog(`"address":"` + b.socket)
	b.start("serve", "--log-format", "json").exits(1, `"level":"ERROR"`, `"error":"another distributor`)

	const name, wrong = "a\u202e\x1b\nb", "not-the-token"
	pub := b.command("pub", "F", "T", "1", "--hold", "--client-name", name)
	pub.Env = append(pub.Env, "TICKBUS_TOKEN="+token)
	pub.start().awaitLog("holding").signal(syscall.SIGKILL)
	server.awaitLog(`"msg":"a publisher died"`)
	for range 50 {
		if _, err := client.Connect(t.Context(), b.socket, client.Credentials(token, wrong)); !errors.Is(err, client.ErrDenied) {
			t.Fatal(err)
		}
	}
	server.signal(syscall.SIGTERM).exits(0, `"like":"cut a client off","count":45`)

	log, named := server.stderr.String(), false
	for line := range strings.Lines(log) {
		var record struct{ Name string }
		b.must(json.Unmarshal([]byte(line), &record))
		named = named || record.Name == name
	}
	if !named || strings.Contains(log, token) || strings.Contains(log, wrong) || strings.ContainsAny(log, "\u202e\x1b") {
		t.Errorf("the log lacks the name, or has a secret or a control character:\n%s", log)
	}
}

func TestALostRightIsTheOnlyReasonGiven(t *testing.T) {
	t.Parallel()
	b := newGuardedBus(t, false, appTable+"subscribe = ['A', 'B']")
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	var log transcript
	var token string
	b.changes("reloaded", func() { token = strings.TrimSpace(b.run("token", "create", "desk", "--data", b.dir)) })
	bus, err := client.Connect(ctx, b.socket, client.Credentials("desk", token), client.Logger(slog.New(slog.NewTextHandler(&log, nil))))
	b.must(err)
	defer func() { _ = bus.Close() }()
	session, ignore := bus.Session(), func(*client.Message) {}
	_, err = session.Subscribe(ctx, "A", "T", ignore)
	b.must(err)

	b.put("bus.toml", appTable+"subscribe = ['B']")
	b.eventually("the refusal", func() bool { return strings.Contains(log.String(), "no subscribe right") })
	if _, err = session.Subscribe(ctx, "A", "U", ignore); !errors.Is(err, client.ErrDenied) {
		t.Errorf("subscribing again: %v", err)
	}
	if strings.Contains(log.String(), "no watch") {
		t.Errorf("the client logged:\n%s", &log)
	}
}

func TestATokenInANATSURLIsNotLogged(t *testing.T) {
	t.Parallel()
	b := noBus(t)
	const token = "sesame"
	outside, err := natsserver.NewServer(&natsserver.Options{Host: "127.0.0.1", Port: -1, Authorization: token, JetStream: true, StoreDir: b.dir, NoSigs: true})
	b.must(err)
	outside.Start()
	defer outside.Shutdown()
	b.eventually("NATS to listen", func() bool { return outside.Addr() != nil })
	server := b.start("serve", "--nats", "nats://"+token+"@"+outside.Addr().String()).awaitLog("connected to the NATS cluster")
	if server.signal(syscall.SIGTERM).exits(0); strings.Contains(server.stderr.String(), token) {
		t.Error("the log has the token")
	}
}
