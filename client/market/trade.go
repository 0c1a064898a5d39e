package market

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode/utf8"
)

// Trade is the event of a market topic. It does not change the book: a delta does that.
type Trade struct {
	// Price may be Unknown only with FlagCancel, since some venues cancel by id alone.
	Price Decimal
	// Size is not negative, and may be Unknown.
	Size Decimal
	// ID is the venue's number for the trade, or 0.
	ID uint64
	// TextID takes the place of ID where the venue's id is not such a number:
	// up to 255 bytes of UTF-8. From DecodeTrade it borrows the body's bytes.
	TextID []byte
	// Side is the aggressor's.
	Side  Side
	Flags Flags
}

// TradeSize is the size of an encoded trade in bytes, not counting its TextID.
const TradeSize = 32

// Side says who took liquidity in a trade.
type Side uint8

// The sides.
const (
	NoSide Side = iota // not known, or neither
	Buy
	Sell
)

var sideNames = []string{"", "buy", "sell"}

// String returns "buy", "sell", or nothing for NoSide.
func (s Side) String() string {
	if s > Sell {
		return fmt.Sprintf("side(%d)", uint8(s))
	}
	return sideNames[s]
}

// Flags is a set of facts about a trade.
type Flags uint8

// The flags.
const (
	FlagAuction Flags = 1 << iota // matched in an auction
	FlagHidden                    // against an order that the book did not show
	FlagCancel                    // withdraws the earlier trade with this id

	allFlags = FlagAuction | FlagHidden | FlagCancel
)

var flagNames = []string{"auction", "hidden", "cancel"}

// String returns the flags' names, separated by commas.
func (f Flags) String() string {
	var names []string
	for bit, name := range flagNames {
		if f&(1<<bit) != 0 {
			names = append(names, name)
		}
	}
	return strings.Join(names, ",")
}

// AppendTrade appends t to dst. It does not allocate if dst has room. On an
// error it returns dst as it was.
func AppendTrade(dst []byte, t Trade) ([]byte, error) {
	if err := t.check(); err != nil {
		return dst, err
	}
	dst = slices.Grow(dst, TradeSize+len(t.TextID))
	dst = append(dst, version, formTrade, byte(t.Price.exp), byte(t.Size.exp), byte(t.Side), byte(t.Flags), byte(len(t.TextID)), 0)
	dst = le.AppendUint64(dst, uint64(t.Price.coef))
	dst = le.AppendUint64(dst, uint64(t.Size.coef))
	dst = le.AppendUint64(dst, t.ID)
	return append(dst, t.TextID...), nil
}

// DecodeTrade checks and reads the body of an event. It does not allocate.
func DecodeTrade(data []byte) (Trade, error) {
	if len(data) < headerSize || data[0] != version {
		return Trade{}, refuseHeader(data)
	}
	if data[1] != formTrade {
		return Trade{}, invalid("the body is not a trade: its form is %d", data[1])
	}
	if want := TradeSize + int(data[6]); len(data) != want {
		return Trade{}, invalid("a trade of %d bytes should have %d", len(data), want)
	}
	t := Trade{
		Price: New(int64(le.Uint64(data[8:])), int8(data[2])),
		Size:  New(int64(le.Uint64(data[16:])), int8(data[3])),
		ID:    le.Uint64(data[24:]),
		Side:  Side(data[4]),
		Flags: Flags(data[5]),
	}
	if len(data) > TradeSize {
		t.TextID = slices.Clip(data[TradeSize:])
	}
	if err := t.check(); err != nil {
		return Trade{}, err
	}
	return t, nil
}

func (t *Trade) check() error {
	switch {
	case t.Price.IsUnknown() && t.Flags&FlagCancel == 0:
		return invalid("the trade has no price")
	case t.Size.coef < 0 && !t.Size.IsUnknown():
		return invalid("the trade has the negative size %s", t.Size)
	case t.Side > Sell:
		return invalid("the trade has the unknown side %d", uint8(t.Side))
	case t.Flags&^allFlags != 0:
		return invalid("the trade has the unknown flags %#x", uint8(t.Flags&^allFlags))
	case len(t.TextID) == 0:
		return nil
	case t.ID != 0:
		return invalid("the trade has both an ID and a TextID")
	case len(t.TextID) > math.MaxUint8:
		return invalid("a trade id of %d bytes is over the limit of 255", len(t.TextID))
	case !utf8.Valid(t.TextID):
		return invalid("the trade's id is not UTF-8")
	}
	return nil
}
