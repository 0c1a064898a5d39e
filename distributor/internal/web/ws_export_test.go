package web

import (
	"testing"
	"time"
)

// HurryPings is for a test that is not parallel, before it starts its bus.
func HurryPings(t *testing.T, interval, silence time.Duration) {
	oldInterval, oldSilence := pingInterval, silenceLimit
	pingInterval, silenceLimit = interval, silence
	t.Cleanup(func() { pingInterval, silenceLimit = oldInterval, oldSilence })
}
