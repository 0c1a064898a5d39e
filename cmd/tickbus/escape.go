package main

import (
	"encoding/json"
	"fmt"
	"strconv"
	"unicode"
	"unicode/utf8"
)

// escape makes text safe to show on one line of a terminal.
func escape(text string) string { return string(appendEscaped(nil, []byte(text))) }

// appendEscaped spells out control characters, those that reorder or break a
// line, and bytes that are not UTF-8.
func appendEscaped(dst, text []byte) []byte {
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		switch {
		case r >= ' ' && r <= '~':
			dst = append(dst, byte(r))
		case r == utf8.RuneError && size == 1:
			dst = fmt.Appendf(dst, `\x%02x`, text[0])
		case isControl(r):
			quoted := strconv.QuoteRuneToASCII(r)
			dst = append(dst, quoted[1:len(quoted)-1]...)
		default:
			dst = append(dst, text[:size]...)
		}
		text = text[size:]
	}
	return dst
}

func isControl(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// jsonLine returns a value as one line of JSON that is safe to show. The value
// must be of a type that always marshals.
func jsonLine(value any) []byte {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return append(escapeJSON(text), '\n')
}

// escapeJSON spells out the control characters that JSON itself allows.
func escapeJSON(text []byte) []byte {
	line := make([]byte, 0, len(text)+1)
	for _, r := range string(text) {
		if r > '~' && isControl(r) {
			line = fmt.Appendf(line, `\u%04x`, r)
		} else {
			line = utf8.AppendRune(line, r)
		}
	}
	return line
}
