// Package prose writes numbers and durations for people.
package prose

import (
	"fmt"
	"time"
)

// Count is a whole number that is not negative.
type Count interface{ int | int64 | uint64 }

// Grouped writes a count with commas: 147,916.
func Grouped[N Count](n N) string {
	if n < 1000 {
		return fmt.Sprint(n)
	}
	return fmt.Sprintf("%s,%03d", Grouped(n/1000), n%1000)
}

// Plural writes a count and its noun, which must take a plain s.
func Plural[N Count](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Grouped(n) + " " + noun
}

// Age writes a duration that is not negative in the one unit that suits it, rounded down.
func Age(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d < time.Second:
		return fmt.Sprintf("%d ms", d/time.Millisecond)
	case d < 2*time.Minute:
		return fmt.Sprintf("%d s", d/time.Second)
	case d < 2*time.Hour:
		return fmt.Sprintf("%d min", d/time.Minute)
	case d < 2*day:
		return fmt.Sprintf("%d h", d/time.Hour)
	}
	return Plural(int64(d/day), "day")
}
