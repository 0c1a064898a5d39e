package feedbus

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"reflect"
	"testing"
	"testing/iotest"

	"github.com/tickbus/tickbus/internal/message"
)

func decodeAll(in io.Reader) (frames []frame, err error) {
	for d := (decoder{in: bufio.NewReaderSize(in, 16)}); ; {
		f, err := d.next()
		if err != nil {
			return frames, err
		}
		f.data = append([]byte(nil), f.data...)
		frames = append(frames, f)
	}
}

func FuzzDecoder(f *testing.F) {
	f.Add([]byte("\x00\x00\x03LSE\x00\x04BARC\x00\x00\x00\x00\x02hi\x03\x00\x01F\x01\x05\x00\x01F\x00"))
	f.Add([]byte("\x01\x00\x02id\x00\x01F\x00\x01T\x07\x00\x00\x00\x00\x02"))
	f.Add([]byte("\x04\x00\x02\xc0\x80\x00\x0a\xed\xa0\xbd\xed\xb2\xb7\xf0\x9f\x92\xb7\x01\x04\x00\x03\xed\xa0\xbd"))
	f.Add([]byte("\x00\x00\x01F\x00\x01T\x01\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, input []byte) {
		frames, err := decodeAll(bytes.NewReader(input))
		if err != io.EOF && err != io.ErrUnexpectedEOF && !errors.Is(err, message.ErrInvalid) && !errors.Is(err, message.ErrLimit) {
			t.Fatalf("the error %q has no class", err)
		}
		if split, splitErr := decodeAll(iotest.OneByteReader(bytes.NewReader(input))); !reflect.DeepEqual(split, frames) || splitErr.Error() != err.Error() {
			t.Fatalf("a byte at a time gives %v and %v, not %v and %v", split, splitErr, frames, err)
		}
		var encoded []byte
		for i := range frames {
			f := &frames[i]
			if message.CheckName("feed", f.feed) != nil || f.kind.hasTopic() && message.CheckName("topic", f.topic) != nil || len(f.data) > maxData {
				t.Fatalf("accepted %+v", f)
			}
			if idOf(f.client) == "" {
				f.client = "" // such a send is dropped, and its id need not be text
			}
			encoded = f.appendTo(encoded)
		}
		if again, err := decodeAll(bytes.NewReader(encoded)); err != io.EOF || !reflect.DeepEqual(again, frames) {
			t.Fatalf("%v comes back as %v, with %v", frames, again, err)
		}
	})
}
