package replay

import (
	"errors"
	"math"
	"strings"
	"time"

	"github.com/tickbus/tickbus/internal/message"
)

// Time is an instant, or a time of day on the files' date and in their zone.
// The zero Time is no limit.
type Time struct {
	text      string
	at        time.Time
	timeOfDay bool
}

// ErrRange is wrapped by the refusal of a From or To that makes no sense for the files.
var ErrRange = errors.New("bad range of time")

// ParseTime reads RFC 3339, or HH:MM[:SS[.f]].
func ParseTime(text string) (Time, error) {
	if at, err := time.Parse(time.RFC3339, strings.Replace(text, " ", "T", 1)); err == nil {
		return Time{text: text, at: at}, nil
	}
	for _, layout := range []string{"15:04", time.TimeOnly} {
		if at, err := time.Parse(layout, text); err == nil {
			return Time{text, at, true}, nil
		}
	}
	return Time{}, message.Errorf(message.ErrInvalid, "time %q is neither HH:MM[:SS[.f]] nor RFC 3339, such as 2020-01-30T09:30:00-05:00", text)
}

// String returns the text that t was parsed from.
func (t Time) String() string { return t.text }

func (t Time) given() bool { return t.text != "" }

// resolve returns t in nanoseconds since the Unix epoch, or none if it is zero.
func (t Time) resolve(inputs []*input, none int64) (int64, error) {
	if !t.given() {
		return none, nil
	}
	at := t.at
	if t.timeOfDay {
		day := inputs[0].reader.Day()
		for _, in := range inputs {
			if !in.reader.Day().Equal(day) {
				return 0, message.Errorf(ErrRange, "time %q is ambiguous, since %s and %s are of different days; give it in RFC 3339", t.text, inputs[0].name, in.name)
			}
		}
		at = time.Date(day.Year(), day.Month(), day.Day(), at.Hour(), at.Minute(), at.Second(), at.Nanosecond(), day.Location())
	}
	// Sub saturates where UnixNano would wrap round.
	return min(max(int64(at.Sub(time.Unix(0, 0))), math.MinInt64+1), math.MaxInt64-1), nil
}
