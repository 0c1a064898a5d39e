package main

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/tickbus/tickbus/client"
)

func TestSubFollowsAStandbyWhileThePrimaryIsStoppedOrDead(t *testing.T) {
	b := newBus(t)
	primary := b.start("pub", "F", "T", "one", "--standby", "g", "--priority", "2", "--heartbeat", "100ms", "--hold")
	b.awaitSeq("F", 1)
	_, standby := b.startFed("pub", "F", "--standby", "g", "--priority", "1")
	_, err := fmt.Fprintln(standby, `{"topic":"T","data":"two"}`)
	b.must(err)
	b.awaitFeed("F", "both are ready", func(f client.FeedStatus) bool { return len(f.Publishers) == 2 && f.Publishers[1].Role == "standby" })
	b.contains(b.run("status"), "leader in group g at priority 2")

	sub := b.start("sub", "F", "--json", "--count", "4").awaitOutput("synced")
	primary.signal(syscall.SIGSTOP)
	sub.awaitOutput("two")
	primary.signal(syscall.SIGCONT)
	sub.awaitOutput("superseded")
	b.eventually("it is back with the primary", func() bool { return b.bodies(sub.stdout.String()) == `"one" "two" "one"` })
	primary.signal(syscall.SIGKILL)
	out := sub.exits(0)
	b.equal(b.bodies(out), `"one" "two" "one" "two"`)
	b.contains(out, `"reason":"silent"`, `"reason":"died"`)
}

func TestSubConflatesStateAndKeepsEvents(t *testing.T) {
	b := newBus(t)
	sub := b.start("sub", "F", "--json", "--conflate", "1h", "--until-end").awaitOutput("synced")
	pub, in := b.startFed("pub", "F")
	say := func(kind, data string) {
		_, err := fmt.Fprintf(in, `{"topic":"T","kind":%q,"data":%q}`+"\n", kind, data)
		b.must(err)
	}
	say("image", "first")
	sub.awaitOutput("first")
	say("image", "second")
	say("event", "trade")
	say("image", "last")
	b.must(in.Close())
	pub.exits(0)
	b.equal(b.bodies(sub.exits(0)), `"first" "trade" "last"`)
}
