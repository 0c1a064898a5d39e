package mergepatch

import (
	"bytes"

	"github.com/tickbus/tickbus/internal/jsonscan"
)

// Diff appends to dst the delta that turns one image into another, or nothing if
// they are the same. Both must have passed Check.
//
// If no delta would do, it returns dst and false: when the new image is not an
// object, or has a member that has become null, since a patch's null removes.
func (f *Folder) Diff(dst, from, to []byte) (delta []byte, ok bool) {
	from, to = bytes.TrimSpace(from), bytes.TrimSpace(to)
	if !jsonscan.IsObject(to) {
		return dst, bytes.Equal(from, to)
	}
	if delta, ok = f.diff(dst, from, to); !ok {
		return dst, false
	}
	return delta, true
}

func (f *Folder) diff(dst, from, to []byte) (_ []byte, ok bool) {
	switch {
	case bytes.Equal(from, to):
		return dst, true
	case !jsonscan.IsObject(to):
		return append(dst, to...), !jsonscan.IsNull(to)
	}
	defer f.pop(len(f.stack))
	before, after := f.push(jsonscan.Member{Value: from}), f.push(jsonscan.Member{Value: to})
	start := len(dst)
	dst = append(dst, '{')
	for len(before)+len(after) > 0 {
		old, now := next(&before, &after)
		if len(now) == 0 {
			dst = append(old[0].AppendName(dst), "null"...)
			continue
		}
		unnamed := len(dst)
		dst = now[0].AppendName(dst)
		named := len(dst)
		if dst, ok = f.diff(dst, valueOf(old), now[0].Value); !ok {
			return dst, false
		}
		if len(dst) == named {
			dst = dst[:unnamed]
		}
	}
	if len(dst) == start+1 && jsonscan.IsObject(from) {
		return dst[:start], true // they differ only in order or spacing
	}
	return append(dst, '}'), true
}
