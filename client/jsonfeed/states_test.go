package jsonfeed

import (
	"testing"

	"github.com/tickbus/tickbus/client"
)

func TestStatesOfSourcesThatWentAreLetGo(t *testing.T) {
	r := &receiver{states: states{}}
	take := func(m client.Message) []byte {
		value, _ := r.take(&m)
		return value
	}
	live := client.Message{Kind: client.Image, Codec: client.JSON, Source: 1000, Data: []byte("{}")}
	take(live)
	for source := range client.Source(100) {
		take(client.Message{Kind: client.Image, Codec: client.JSON, Source: source})
		take(client.Message{Kind: client.StatusChange, Source: source, Status: client.Stale, Reason: client.Silent})
	}
	if kept := r.states[topicKey{}]; len(kept) != maxStaleSources+2 || r.states.find(&live) == nil {
		t.Fatalf("kept %v", kept)
	}
	for source := range client.Source(1001) {
		take(client.Message{Kind: client.StatusChange, Source: source, Status: client.Stale, Reason: client.Died})
	}
	if len(r.states) != 0 {
		t.Fatalf("kept %v", r.states)
	}
}

func TestAnOlderDeltaDoesNotUndoASnapshot(t *testing.T) {
	r := &receiver{states: states{}}
	_, _ = r.take(&client.Message{Kind: client.Image, Codec: client.JSON, Seq: 7, Data: []byte(`{"a":7}`)})
	if got, err := r.take(&client.Message{Kind: client.Delta, Codec: client.JSON, Seq: 6, Data: []byte(`{"a":6}`)}); string(got) != `{"a":7}` {
		t.Errorf("got %s, %v", got, err)
	}
}
