//go:build linux

package zbus_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/tickbus/tickbus/distributor"
	"github.com/tickbus/tickbus/distributor/internal/cluster"
	"github.com/tickbus/tickbus/distributor/internal/jet"
	"github.com/tickbus/tickbus/internal/wire"
)

// reaches reads a subscription's tables up to one that is as given.
func (p *peer) reaches(format string, args ...any) {
	p.Helper()
	for want := `{"mqTable":{` + fmt.Sprintf(format, args...) + "}}"; p.gets(200, "id: table").body != want; {
		p.Log("waiting for", want)
	}
}

func TestTheTrackerFollowsReports(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	broker := w.dial().do("cmd=declare_mq mq=Q")
	own := fmt.Sprintf(`{"broker":"%s","weight":100}`, w.server.ZbusAddr())
	const other = `{"broker":"b.example:15555","weight":100}`
	sub := w.dial().raw("GET /sub?id=replaced HTTP/1.1\r\n\r\nGET /sub?id=table HTTP/1.1\r\n\r\n")
	sub.gets(200, "id: replaced", `{"mqTable":{"Q":[`+own+"]}}")
	sub.reaches(`"Q":[%s]`, own)

	broker.do(`cmd=pub|{"broker":"b.example:15555","mqTable":{"Q":{},"R":{"mode":1}}}`)
	sub.reaches(`"Q":[%s,%s],"R":[%[2]s]`, own, other)
	for _, bad := range []string{"", `{"broker":"b.example"}`, `{"broker":"b.example:1/zbus"}`, `{"broker":"c.example:1"}`,
		`{"broker":"b.example:15555","mqTable":{"` + strings.Repeat("q", 256) + `":{}}}`} {
		broker.send("cmd=pub|" + bad).gets(400)
	}
	broker.do(`cmd=pub|{"broker":"b.example:15555","mqTable":{"S":{}}}`)
	sub.reaches(`"Q":[%s],"S":[%s]`, own, other)
	w.ok(broker.Close())
	sub.reaches(`"Q":[%s]`, own)
	sub.do("cmd=remove_mq mq=Q").reaches("")

	if _, err := wire.Endpoints("zbus://b.example:15555"); err == nil {
		t.Fatal("a native client would choose a zbus broker")
	}
}

func TestTheTrackerKeepsToRights(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.dial().do("cmd=declare_mq mq=Q", "cmd=declare_mq mq=hidden")
	secret, _, err := w.config.CreateToken("desk", distributor.Rights{Admin: []string{"queue:Q"}})
	w.ok(err)
	w.ok(w.server.Reload(w.config))
	p := w.dial()
	p.send("cmd=sub").gets(403)
	p.send("cmd=pub token="+secret+`|{"broker":"b.example:1","mqTable":{"Q":{}}}`).gets(403, "every queue")
	p.send("cmd=sub id=table token="+secret).reaches(`"Q":[{"broker":"%s","weight":100}]`, w.server.ZbusAddr())
	_, err = w.config.RevokeTokens("desk", "")
	w.ok(err)
	w.ok(w.server.Reload(w.config))
	p.gets(403, "id: table")
}

func TestNodesOfAClusterAreTrackedAndPassCalls(t *testing.T) {
	t.Parallel()
	store, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: t.TempDir(), NoSigs: true})
	if err != nil {
		t.Fatal(err)
	}
	store.Start()
	t.Cleanup(func() { store.Shutdown(); store.WaitForShutdown() })
	if !store.ReadyForConnections(patience) {
		t.Fatal("NATS has not started")
	}
	node := func(name string) *world {
		return newWorld(t, func(c *distributor.Config) { c.Name, c.NATS = name, store.ClientURL() })
	}
	a, b := node("a"), node("b")
	b.serveCalc()
	p := a.dial()
	p.send(`cmd=produce mq=calc ack=false|{"method":"add","params":[1,2]}`).gets(200, `"result":3`)
	const both = `"calc":[{"broker":"%s","weight":100},{"broker":"%s","weight":%d}]`
	p.send("cmd=sub id=table").reaches(both, a.server.ZbusAddr(), b.server.ZbusAddr(), 100)

	j := jet.New(jet.Config{Name: "operator", URL: store.ClientURL(), Log: a.config.Logger})
	defer j.Close()
	operator := cluster.NewRegistry(j, a.config.Logger)
	defer operator.Close()
	a.ok(operator.Set(a.ctx, "b", new(7), nil))
	p.reaches(both, a.server.ZbusAddr(), b.server.ZbusAddr(), 7)
	a.ok(operator.Set(a.ctx, "a", nil, new(true)))
	p.reaches(`"calc":[{"broker":"%s","weight":7}]`, b.server.ZbusAddr())
	a.ok(b.server.Close())
	p.reaches("")
}
