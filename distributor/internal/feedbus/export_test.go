package feedbus

import "testing"

// Lower changes the limits of the listeners that a test starts. It must not be parallel.
func Lower(t *testing.T, change func(*Limits)) {
	before := defaults
	change(&defaults)
	t.Cleanup(func() { defaults = before })
}
