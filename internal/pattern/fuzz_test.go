package pattern

import (
	"errors"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/tickbus/tickbus/internal/message"
)

var token = regexp.MustCompile(`(?s)\\[\\*]|(^|/)\*$|.`)

// reference is the package comment as a regular expression.
func reference(text string) *regexp.Regexp {
	return regexp.MustCompile("(?s)^" + token.ReplaceAllStringFunc(text, func(s string) string {
		switch {
		case s == "/*" || text == "*":
			return s[:len(s)-1] + ".*"
		case s == "*":
			return "[^/]*"
		case s == `\*` || s == `\\`:
			return s
		}
		return regexp.QuoteMeta(s)
	}) + "$")
}

func FuzzMatch(f *testing.F) {
	f.Add(`/a*b\*/*`, "/axb*/c/d")
	f.Add(`*a*a*`, `\\*a`)
	f.Add(`é\b\\`, `é\b\`)
	f.Fuzz(func(t *testing.T, text, topic string) {
		p, err := Parse(text)
		if err != nil {
			if !errors.Is(err, message.ErrInvalid) || message.CheckName("topic", text) == nil {
				t.Fatalf("%q was refused with %v", text, err)
			}
			return
		}
		// The distributor parses what a client's pattern prints.
		again, err := Parse(p.String())
		if err != nil || again.String() != p.String() || again.Name() != p.Name() || !utf8.ValidString(text) {
			t.Fatalf("%q prints as %q, which parses as %q: %v", text, p, again, err)
		}
		want := reference(text)
		// Two random strings seldom match, so some topics are made from the pattern.
		for _, name := range []string{topic, text, p.Name(), strings.ReplaceAll(text, "*", topic), strings.Replace(text, "*", topic, 1) + topic} {
			if message.CheckName("topic", name) != nil {
				continue
			}
			if matches := want.MatchString(name); p.Match(name) != matches || again.Match(name) != matches {
				t.Fatalf("%q matching %q is not %v", text, name, matches)
			}
			if exact, err := Parse(Quote(name)); err != nil || exact.Name() != name {
				t.Fatalf("%q quoted names %q: %v", name, exact.Name(), err)
			}
		}
	})
}
