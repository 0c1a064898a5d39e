package logflood

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestFloodsAreCountedAndHideNothingElse(t *testing.T) { synctest.Test(t, flood) }

func flood(t *testing.T) {
	var text strings.Builder
	gate, log := New(slog.New(slog.NewTextHandler(&text, nil)))
	expect := func(part string, want int) {
		t.Helper()
		if got := strings.Count(text.String(), part); got != want {
			t.Errorf("%q is in the log %d times, not %d", part, got, want)
		}
	}
	for i := range 1000 {
		log.Warn("refused", "address", fmt.Sprint("10.0.0.1:", 1000+i))
		log.With("source", i).Warn("died")
		log.Info("subscribed", "address", fmt.Sprint("10.0.0.3:", 1000+i))
	}
	log.Warn("refused", "address", "10.0.0.2:1000")
	expect("10.0.0.1", maxRepeats)
	expect("10.0.0.2", 1)
	expect("died", maxLines)
	expect("subscribed", 1000)
	expect("left lines out", 0)

	ctx, cancel := context.WithTimeout(t.Context(), 2*window+time.Second)
	defer cancel()
	gate.Run(ctx)
	expect("like=refused count=995", 1)
	expect("like=died count=700", 1)
	log.Warn("refused", "address", "10.0.0.1:1")
	expect("10.0.0.1", maxRepeats+1)

	log.Error("down", "error", errors.New(strings.Repeat("€", 1<<20)))
	expect("€", maxValue/len("€"))
}
