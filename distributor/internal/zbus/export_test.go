package zbus

import (
	"testing"
	"time"
)

// Lower sets the limits of the listeners that a test starts. It must not be parallel.
func Lower(t *testing.T, connections int, read, write time.Duration) {
	before := defaults
	defaults = limits{connections: connections, head: read, slow: 2 * read, stall: write}
	t.Cleanup(func() { defaults = before })
}
