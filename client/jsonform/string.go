package jsonform

import (
	"bytes"
	"fmt"
	"unicode"
	"unicode/utf8"
)

const del = 0x7f

// appendString appends text as a JSON string.
func appendString[Text string | []byte](dst []byte, text Text) []byte {
	start, plain, ascii := len(dst), 0, true
	dst = append(dst, '"')
	for i := range len(text) {
		c := text[i]
		if c >= del {
			ascii = false
		}
		if c >= ' ' && c != '"' && c != '\\' {
			continue
		}
		dst, plain = append(dst, text[plain:i]...), i+1
		switch c {
		case '"', '\\':
			dst = append(dst, '\\', c)
		case '\n':
			dst = append(dst, `\n`...)
		case '\r':
			dst = append(dst, `\r`...)
		case '\t':
			dst = append(dst, `\t`...)
		default:
			const digits = "0123456789abcdef"
			dst = append(dst, '\\', 'u', '0', '0', digits[c>>4], digits[c&15])
		}
	}
	dst = append(append(dst, text[plain:]...), '"')
	if ascii {
		return dst
	}
	return escapeFrom(dst, start)
}

// escapeFrom escapes, in the JSON text at dst[start:], the characters that JSON
// allows in a string but that a terminal or a splitter of lines would act on.
func escapeFrom(dst []byte, start int) []byte {
	for start < len(dst) && dst[start] < del {
		start++
	}
	if bytes.IndexFunc(dst[start:], needsEscape) < 0 {
		return dst
	}
	rest := string(dst[start:])
	dst = dst[:start]
	for _, r := range rest {
		if needsEscape(r) {
			dst = fmt.Appendf(dst, `\u%04x`, r)
		} else {
			dst = utf8.AppendRune(dst, r)
		}
	}
	return dst
}

func needsEscape(r rune) bool {
	return r >= del && (r == utf8.RuneError || unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp))
}
