package message

import (
	"errors"
	"fmt"
	"unicode/utf8"
)

// MaxName is the longest feed, topic or client name, in bytes.
const MaxName = 255

var (
	// ErrInvalid is wrapped by every refusal of a name, pattern or argument.
	ErrInvalid = errors.New("invalid argument")
	// ErrLimit is wrapped by every refusal for passing a stated limit.
	ErrLimit = errors.New("over a limit")
)

// Errorf returns an error that matches class under errors.Is, but whose text
// is only the formatted cause.
func Errorf(class error, format string, args ...any) error {
	return &classed{class, fmt.Sprintf(format, args...)}
}

type classed struct {
	class error
	text  string
}

func (e *classed) Error() string { return e.text }
func (e *classed) Unwrap() error { return e.class }

// CheckName refuses a name that is not 1 to MaxName bytes of UTF-8. What is
// the word for it in the error, such as "topic".
func CheckName(what, name string) error {
	switch {
	case name == "":
		return Errorf(ErrInvalid, "the %s name is empty", what)
	case len(name) > MaxName:
		return Errorf(ErrInvalid, "%s %.24q…: a name of %d bytes is over the limit of %d", what, name, len(name), MaxName)
	case !utf8.ValidString(name):
		return Errorf(ErrInvalid, "%s %q: the name is not UTF-8", what, name)
	}
	return nil
}

// Bytes formats a size for an error: in binary units where that is exact.
func Bytes(n int) string {
	for i, unit := range []string{"GiB", "MiB", "KiB"} {
		if shift := 30 - 10*i; n > 0 && n%(1<<shift) == 0 {
			return fmt.Sprintf("%d %s", n>>shift, unit)
		}
	}
	return fmt.Sprintf("%d bytes", n)
}
