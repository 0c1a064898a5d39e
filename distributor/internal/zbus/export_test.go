package zbus

import (
	"testing"
	"time"
)

// Lower sets the limits of the listeners that a test starts. It must not be parallel.
func Lower(t *testing.T, connections int, stall, slow time.Duration) {
	before := defaults
	defaults = limits{connections, stall, slow}
	t.Cleanup(func() { defaults = before })
}
