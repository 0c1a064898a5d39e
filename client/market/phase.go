package market

import (
	"fmt"
	"slices"
)

// Phase is the state of trading in a symbol.
type Phase uint8

// The phases.
const (
	NoPhase Phase = iota // in an image, not known; in a delta, unchanged
	PreOpen              // orders are taken, but the main session has not begun
	Auction              // orders are gathered for a cross
	Open                 // continuous trading
	Halted               // trading is suspended
	Closed               // the main session is over
)

var phaseNames = []string{"", "preopen", "auction", "open", "halted", "closed"}

// String returns the phase's name in JSON, which for NoPhase is empty.
func (p Phase) String() string {
	if p > Closed {
		return fmt.Sprintf("phase(%d)", uint8(p))
	}
	return phaseNames[p]
}

// MarshalText implements encoding.TextMarshaler.
func (p Phase) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *Phase) UnmarshalText(text []byte) error {
	n := slices.Index(phaseNames, string(text))
	if n < 0 {
		return invalid("unknown phase %.48q; use preopen, auction, open, halted or closed", string(text))
	}
	*p = Phase(n)
	return nil
}
