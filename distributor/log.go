package distributor

import "github.com/tickbus/tickbus/internal/wire"

// maxLoggedPatterns bounds one line.
const maxLoggedPatterns = 16

func (d *Distributor) logSubscription(info wire.ClientInfo, feed string, patterns []string) {
	log := d.log
	if more := len(patterns) - maxLoggedPatterns; more > 0 {
		log, patterns = log.With("more_patterns", more), patterns[:maxLoggedPatterns]
	}
	log.Info("subscribed", append(describe(info), "feed", feed, "patterns", patterns)...)
}

// warnOf logs what a gateway's client has caused, and may not hear of.
func (d *Distributor) warnOf(what string, client wire.ClientInfo, reason error) {
	d.log.Warn(what, append(describe(client), "reason", reason)...)
}

func describe(info wire.ClientInfo) []any {
	about := []any{"name", info.Name, "as", info.Identity}
	if info.Address != "" {
		return append(about, "address", info.Address)
	}
	return append(about, "pid", info.PID)
}
