package main

import (
	"time"

	"github.com/tickbus/tickbus/internal/prose"
)

func grouped[N prose.Count](n N) string { return prose.Grouped(n) }

func plural[N prose.Count](n N, noun string) string { return prose.Plural(n, noun) }

// roughly rounds a duration to three digits.
func roughly(d time.Duration) string {
	unit := time.Duration(1)
	for d/unit >= 1000 && unit < time.Second {
		unit *= 10
	}
	return d.Round(unit).String()
}
