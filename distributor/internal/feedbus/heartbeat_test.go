package feedbus

import "testing"

func TestAClientThatIsBehindStillGetsHeartbeats(t *testing.T) {
	out, h := newOutbox(defaults.QueuedBytes, nil), heartbeat{adds: 1}
	out.put(&frame{data: make([]byte, fullOutbox)})
	before := len(out.queued)
	if h.beat(out); len(out.queued) == before {
		t.Error("the heartbeat was left out")
	}
}
