package pattern

import (
	"errors"
	"strings"
	"testing"

	"github.com/tickbus/tickbus/internal/message"
)

func TestMatching(t *testing.T) {
	for _, c := range []struct{ pattern, yes, no string }{
		{"*", "A EUR/USD /a/b *", ""},
		{"/door/*", "/door/open /door/a/b /door/", "/door /doors/a door/a"},
		{"ES*", "ES ESH4 ES*", "ES/H4 XES"},
		{"/eq/*/trade", "/eq/A/trade /eq//trade", "/eq/A/B/trade /eq/trade /eq/A/trade/x"},
		{"*/*", "a/b a/b/c /", "a"},
		{"a*a", "aa aba", "a ab"},
		{"*b*c", "bc abxbc", "cb b/c"},
		{"**", "a", "a/b"},
		{`BRK\*`, "BRK*", `BRKA BRK\*`},
		{`a/\*`, "a/*", "a/b"},
		{`a\b\\*`, `a\b\ a\b\c`, `a\b ab\`},
	} {
		p, err := Parse(c.pattern)
		if err != nil {
			t.Fatal(err)
		}
		for want, topics := range map[bool]string{true: c.yes, false: c.no} {
			for topic := range strings.FieldsSeq(topics) {
				if p.Match(topic) != want {
					t.Errorf("%q matching %q is %v", c.pattern, topic, !want)
				}
			}
		}
	}
}

func TestBadPatternsAreRefused(t *testing.T) {
	for _, text := range []string{"", "\xff*", strings.Repeat("x", 256), strings.Repeat("*", MaxText+1)} {
		if _, err := Parse(text); !errors.Is(err, message.ErrInvalid) {
			t.Errorf("%.10q: got %v", text, err)
		}
	}
}
