package feedbus

import (
	"encoding/binary"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/tickbus/tickbus/internal/message"
)

// maxText is the longest that a name can be in Java's modified UTF-8, where NUL
// takes two bytes and a character above U+FFFF is two surrogates of three.
const maxText = 2 * message.MaxName

// appendText appends a count and the modified form of some UTF-8.
func appendText(dst []byte, text string) []byte {
	dst = append(dst, 0, 0)
	start := len(dst)
	for _, r := range text {
		switch {
		case r == 0:
			dst = append(dst, 0xC0, 0x80)
		case r > 0xFFFF:
			high, low := utf16.EncodeRune(r)
			dst = appendSurrogate(appendSurrogate(dst, high), low)
		default:
			dst = utf8.AppendRune(dst, r)
		}
	}
	binary.BigEndian.PutUint16(dst[start-2:], uint16(len(dst)-start))
	return dst
}

func appendSurrogate(dst []byte, r rune) []byte {
	return append(dst, 0xED, 0x80|byte(r>>6)&0x3F, 0x80|byte(r)&0x3F)
}

// plainText undoes the two modifications, in place. It leaves all else, so plain
// UTF-8 passes, and what is neither form is still not UTF-8.
func plainText(text []byte) string {
	plain := text[:0]
	for len(text) > 0 {
		if len(text) >= 2 && text[0] == 0xC0 && text[1] == 0x80 {
			plain, text = append(plain, 0), text[2:]
		} else if r := surrogatePair(text); r != utf8.RuneError {
			plain, text = utf8.AppendRune(plain, r), text[6:]
		} else {
			plain, text = append(plain, text[0]), text[1:]
		}
	}
	return string(plain)
}

// surrogatePair returns the character whose surrogates start some text, or utf8.RuneError.
func surrogatePair(text []byte) rune {
	if len(text) < 6 || text[0] != 0xED {
		return utf8.RuneError
	}
	return utf16.DecodeRune(surrogate(text), surrogate(text[3:]))
}

func surrogate(b []byte) rune {
	if b[0] != 0xED || b[1]&0xC0 != 0x80 || b[2]&0xC0 != 0x80 {
		return 0
	}
	return 0xD000 | rune(b[1]&0x3F)<<6 | rune(b[2]&0x3F)
}
