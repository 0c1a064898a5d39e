package distributor

import (
	"log/slog"
	"sync"
	"time"

	"github.com/tickbus/tickbus/internal/wire"
)

// throttle keeps what clients can cause from flooding the log.
type throttle struct {
	perSecond int

	mu      sync.Mutex
	since   time.Time
	count   int
	skipped int
}

// pass returns the logger to use for one line, or nil.
func (t *throttle) pass(log *slog.Logger) *slog.Logger {
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Since(t.since) >= time.Second {
		t.since, t.count = time.Now(), 0
	}
	if t.count++; t.count > t.perSecond {
		t.skipped++
		return nil
	}
	if t.skipped > 0 {
		log, t.skipped = log.With("lines_skipped", t.skipped), 0
	}
	return log
}

// maxLoggedPatterns bounds one line.
const maxLoggedPatterns = 16

func (d *Distributor) logSubscription(info wire.ClientInfo, feed string, patterns []string) {
	log := d.subscriptionLines.pass(d.log)
	if log == nil {
		return
	}
	if more := len(patterns) - maxLoggedPatterns; more > 0 {
		log, patterns = log.With("more_patterns", more), patterns[:maxLoggedPatterns]
	}
	log.Info("subscribed", append(describe(info), "feed", feed, "patterns", patterns)...)
}

func describe(info wire.ClientInfo) []any {
	about := []any{"name", info.Name, "as", info.Identity}
	if info.Address != "" {
		return append(about, "address", info.Address)
	}
	return append(about, "pid", info.PID)
}
