package market

import (
	"errors"

	"github.com/tickbus/tickbus/internal/message"
)

var (
	// ErrInvalid is wrapped by every refusal of a number, a level, a trade or
	// a body. It is the same error as the client package's.
	ErrInvalid = message.ErrInvalid
	// ErrVersion is wrapped by the refusal of a body whose version of the
	// encoding this package does not read.
	ErrVersion = errors.New("unknown version of the market encoding")
)

func invalid(format string, args ...any) error {
	return message.Errorf(ErrInvalid, format, args...)
}
