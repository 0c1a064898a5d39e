package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/term"
)

// screen shows frames: each in place of the last on a terminal, and one after
// another elsewhere. It leaves no mode set, so an abrupt end does no harm.
type screen struct {
	palette
	out      *output
	terminal bool
	shown    []string
}

func newScreen(out *output) *screen {
	terminal := takesEscapes() && os.Getenv("TERM") != "dumb"
	return &screen{palette: palette(terminal && os.Getenv("NO_COLOR") == ""), out: out, terminal: terminal}
}

// height returns the most lines that a frame can have, or 0 for any number.
func (s *screen) height() int {
	if _, rows, err := term.GetSize(int(syscall.Stdout)); s.terminal && err == nil && rows > 1 {
		return rows - 1 // the cursor rests on the last
	}
	return 0
}

func (s *screen) draw(lines []string) {
	if height := s.height(); height > 0 {
		lines = lines[:min(height, len(lines))]
	}
	switch {
	case slices.Equal(lines, s.shown):
	case s.terminal:
		const wrapOff, wrapOn, clearLine, clearBelow = "\x1b[?7l", "\x1b[?7h", "\x1b[K", "\x1b[J"
		up := ""
		if len(s.shown) > 0 {
			up = fmt.Sprintf("\x1b[%dA", len(s.shown))
		}
		s.out.printf("\r%s%s%s%s\n%s%s", up, wrapOff, strings.Join(lines, clearLine+"\n"), clearLine, clearBelow, wrapOn)
	default:
		s.out.printf("%s\n", joinLines(lines))
	}
	s.shown = lines
}

func joinLines(lines []string) []byte { return []byte(strings.Join(lines, "\n") + "\n") }

// palette says whether to use colour.
type palette bool

// The styles, as parameters of the terminal's SGR sequence.
const (
	bold   = "1"
	faint  = "2"
	red    = "31"
	green  = "32"
	yellow = "33"
	alarm  = "1;7;31"
)

func (p palette) paint(style, text string) string {
	if !p {
		return text
	}
	return "\x1b[" + style + "m" + text + "\x1b[0m"
}
