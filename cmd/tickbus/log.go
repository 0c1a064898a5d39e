package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"
)

// logHandler writes a short line a record to standard error:
//
//	tickbus: warning: a publisher died (feed LSE, pid 4242)
type logHandler struct {
	timed bool // for a server, whose log is read later
	least slog.Level
	attrs []slog.Attr
}

func (h *logHandler) Enabled(_ context.Context, level slog.Level) bool {
	return level >= h.least
}

func (h *logHandler) Handle(_ context.Context, r slog.Record) error {
	line := "tickbus: "
	if h.timed {
		line = r.Time.Format(time.DateTime) + " " + line
	}
	switch {
	case r.Level >= slog.LevelError:
		line += "error: "
	case r.Level >= slog.LevelWarn:
		line += "warning: "
	}
	line += r.Message
	var details []string
	for _, attr := range slices.AppendSeq(slices.Clone(h.attrs), r.Attrs) {
		details = append(details, fmt.Sprintf("%s %v", attr.Key, attr.Value.Resolve()))
	}
	if len(details) > 0 {
		line += " (" + strings.Join(details, ", ") + ")"
	}
	_, err := os.Stderr.WriteString(escape(line) + "\n")
	return err
}

func (h *logHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return &logHandler{h.timed, h.least, slices.Concat(h.attrs, attrs)}
}

func (h *logHandler) WithGroup(string) slog.Handler { return h }
