package replay

import (
	"cmp"
	"errors"
	"math"
	"strings"
	"time"

	"github.com/tickbus/tickbus/client/tape"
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
// A zone that is not nil replaces the tapes' own.
func (t Time) resolve(inputs []*input, zone *time.Location, none int64) (int64, error) {
	if !t.given() {
		return none, nil
	}
	at := t.at
	for i := 0; t.timeOfDay && i < len(inputs); i++ {
		here, err := t.in(inputs[i], zone)
		if err != nil {
			return 0, err
		}
		if i > 0 && !here.Equal(at) {
			return 0, message.Errorf(ErrRange, "time %q is ambiguous, since %s and %s are of different days or zones; give it in RFC 3339", t.text, inputs[0].name, inputs[i].name)
		}
		at = here
	}
	// Sub saturates where UnixNano would wrap round.
	return min(max(int64(at.Sub(time.Unix(0, 0))), math.MinInt64+1), math.MaxInt64-1), nil
}

// in places a time of day in a file. A tape that passes midnight must have it just once.
func (t Time) in(in *input, zone *time.Location) (time.Time, error) {
	if in.tape == nil {
		return t.on(in.ticks.Day(), 0), nil
	}
	from, to := in.tape.Span()
	if from == tape.NoClock {
		return time.Time{}, message.Errorf(ErrRange, "time %q has no date, and %s is a pipe or has no times yet; give it in RFC 3339", t.text, in.name)
	}
	zone = cmp.Or(zone, in.tape.About().Zone, time.UTC)
	first, last := time.Unix(0, from).In(zone), time.Unix(0, max(from, to)).In(zone)
	if t.on(first, 0).Equal(t.on(last, 0)) {
		return t.on(first, 0), nil
	}
	days := 0
	if t.on(first, 0).Before(first) {
		days++
	}
	if t.on(first, days).After(last) || !t.on(first, days+1).After(last) {
		return time.Time{}, message.Errorf(ErrRange, "time %q is ambiguous, since %s runs from %s to %s; give it in RFC 3339",
			t.text, in.name, first.Format(time.RFC3339), last.Format(time.RFC3339))
	}
	return t.on(first, days), nil
}

// on returns the time of day some days after a date, in the date's zone.
func (t Time) on(date time.Time, days int) time.Time {
	return time.Date(date.Year(), date.Month(), date.Day()+days, t.at.Hour(), t.at.Minute(), t.at.Second(), t.at.Nanosecond(), date.Location())
}
