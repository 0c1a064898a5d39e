package market

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	"github.com/tickbus/tickbus/internal/message"
)

// AppendFromJSON is the reverse of AppendJSON: it appends to dst the body of a
// message of the given kind (client.Image, client.Delta or client.Event).
//
// Numbers may be JSON strings or numbers, and never pass through a float.
// Levels may come in any order. A price given twice is refused in an image; in
// a delta the last one counts. Unknown fields are ignored, unless there are no
// others. On an error it returns dst as it was.
func AppendFromJSON(dst []byte, kind message.Kind, text []byte) ([]byte, error) {
	if !kind.HasData() {
		return dst, noBody(kind)
	}
	fields, err := parseObject(text, "market data")
	if err != nil {
		return dst, err
	}
	hasBook := fields["bids"] != nil || fields["asks"] != nil || fields["phase"] != nil
	hasTrade := fields["trade"] != nil
	switch {
	case kind == message.Event && (hasBook || !hasTrade):
		return dst, invalid(`a market event is {"trade":{"price":…,"size":…}}; levels and phases go in an image or a delta`)
	case kind == message.Event:
		t, err := parseTrade(fields["trade"])
		if err != nil {
			return dst, err
		}
		return AppendTrade(dst, t)
	case hasTrade:
		return dst, invalid("a trade goes in a message of kind event, not %s", kind)
	case !hasBook && len(fields) > 0:
		return dst, invalid(`a market %s needs "bids", "asks" or "phase"`, kind)
	}
	var phase Phase
	if err := phase.UnmarshalText([]byte(scalar(fields["phase"]))); err != nil {
		return dst, err
	}
	var sides [2][]Level
	for _, s := range bothSides {
		if sides[s], err = parseSide(s, fields[s.String()], kind); err != nil {
			return dst, err
		}
	}
	if kind == message.Image {
		return AppendImage(dst, sides[bidSide], sides[askSide], phase)
	}
	return AppendDelta(dst, sides[bidSide], sides[askSide], phase)
}

func parseObject(text []byte, what string) (map[string]json.RawMessage, error) {
	var fields map[string]json.RawMessage
	err := json.Unmarshal(text, &fields)
	if syntax, ok := err.(*json.SyntaxError); ok {
		return nil, invalid("%s is not JSON: %v, at byte %d", what, syntax, syntax.Offset)
	}
	if err != nil || fields == nil {
		return nil, invalid("%s must be a JSON object, not %.48s", what, text)
	}
	return fields, nil
}

// scalar returns the content of a JSON string, nothing for null or no value,
// and any other value as it is written.
func scalar(value json.RawMessage) string {
	var text string
	if json.Unmarshal(value, &text) != nil {
		return string(value)
	}
	return text
}

func parseSide(s bookSide, value json.RawMessage, kind message.Kind) ([]Level, error) {
	var values []json.RawMessage
	if value != nil && json.Unmarshal(value, &values) != nil {
		return nil, invalid("%s must be an array of levels, not %.48s", s, value)
	}
	entries := make([]entry, len(values))
	for i, value := range values {
		var l Level
		if err := l.UnmarshalJSON(value); err != nil {
			return nil, fmt.Errorf("%s[%d]: %w", s, i, err)
		}
		entries[i] = l.entry()
		if !entries[i].sound(inDelta) {
			return nil, s.refuse(i, entries[i], inDelta)
		}
	}
	if kind == message.Delta {
		entries = keepLast(s, entries)
	} else {
		slices.SortFunc(entries, s.compare)
	}
	levels := make([]Level, len(entries))
	for i, e := range entries {
		levels[i] = e.level()
		if i > 0 && !s.better(entries[i-1], e) {
			return nil, invalid("%s: the price %s is in the image twice", s, levels[i].Price)
		}
	}
	return levels, nil
}

// UnmarshalJSON reads [price, size] or [price, size, orders].
func (l *Level) UnmarshalJSON(value []byte) error {
	var parts []json.RawMessage
	if json.Unmarshal(value, &parts) != nil || len(parts) < 2 || len(parts) > 3 {
		return invalid("a level is [price, size] or [price, size, orders], not %.48s", value)
	}
	var parsed Level
	if err := parsed.Price.UnmarshalJSON(parts[0]); err != nil {
		return fmt.Errorf("price: %w", err)
	}
	if err := parsed.Size.UnmarshalJSON(parts[1]); err != nil {
		return fmt.Errorf("size: %w", err)
	}
	if len(parts) == 3 && string(parts[2]) != "null" {
		orders, err := strconv.ParseUint(scalar(parts[2]), 10, 32)
		if err != nil {
			return invalid("orders: %.48s is not a whole number from 0 to 4294967295", parts[2])
		}
		parsed.Orders = uint32(orders)
	}
	*l = parsed
	return nil
}

func parseTrade(value json.RawMessage) (t Trade, err error) {
	fields, err := parseObject(value, "a trade")
	if err != nil {
		return t, err
	}
	if fields["price"] == nil || fields["size"] == nil {
		return t, invalid(`a trade needs "price" and "size"; an unknown size is null`)
	}
	if err := t.Price.UnmarshalJSON(fields["price"]); err != nil {
		return t, fmt.Errorf("trade price: %w", err)
	}
	if err := t.Size.UnmarshalJSON(fields["size"]); err != nil {
		return t, fmt.Errorf("trade size: %w", err)
	}
	side := slices.Index(sideNames, scalar(fields["side"]))
	if side < 0 {
		return t, invalid("unknown trade side %.48s; use buy or sell, or leave it out", fields["side"])
	}
	t.Side = Side(side)

	if id := fields["id"]; id != nil && slices.Contains([]byte("{[tf"), id[0]) {
		return t, invalid("a trade id is a string or a number, not %.48s", id)
	}
	// Only an id that would be written back the same way is kept as a number.
	id := scalar(fields["id"])
	if n, err := strconv.ParseUint(id, 10, 64); err == nil && id[0] != '0' {
		t.ID = n
	} else {
		t.TextID = []byte(id)
	}

	var names []string
	if flags := fields["flags"]; flags != nil && json.Unmarshal(flags, &names) != nil {
		return t, invalid(`trade flags are an array such as ["hidden"], not %.48s`, flags)
	}
	for _, name := range names {
		bit := slices.Index(flagNames, name)
		if bit < 0 {
			return t, invalid("unknown trade flag %.48q; use auction, hidden or cancel", name)
		}
		t.Flags |= 1 << bit
	}
	return t, nil
}
