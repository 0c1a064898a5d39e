package market

import (
	"encoding/json"
	"math"
	"strconv"
)

const unknownText = "unknown"

// Parse reads a number such as 320.14, -.5 or 1e-8. It refuses, and never
// rounds, one whose significant digits overflow an int64 (18 always fit) or
// whose exponent overflows an int8.
func Parse(text string) (Decimal, error) { return parse(text) }

// MustParse is Parse for constants: it panics on an error.
func MustParse(text string) Decimal {
	d, err := parse(text)
	if err != nil {
		panic("market: " + err.Error())
	}
	return d
}

func parse[T string | []byte](text T) (Decimal, error) {
	rest, negative := cutSign(text)
	var (
		coef          int64
		exp, zeros    int // zeros are held back until a digit shows that they are significant
		digits, point bool
	)
	for ; len(rest) > 0 && rest[0]|0x20 != 'e'; rest = rest[1:] {
		c := rest[0]
		if c == '.' && !point {
			point = true
			continue
		}
		if c-'0' > 9 {
			return Decimal{}, notANumber(string(text))
		}
		digits = true
		if point {
			exp--
		}
		if c == '0' {
			zeros++
			continue
		}
		scaled, ok := shift(coef, zeros+1)
		if !ok || scaled > math.MaxInt64-int64(c-'0') {
			return Decimal{}, invalid("%.48q has too many significant digits to keep exactly; 18 always fit", string(text))
		}
		coef, zeros = scaled+int64(c-'0'), 0
	}
	power, ok := parseExponent(rest)
	if !ok || !digits {
		return Decimal{}, notANumber(string(text))
	}
	if coef == 0 {
		return Decimal{}, nil
	}
	if negative {
		coef = -coef
	}
	exp += zeros + power
	// Whole numbers share the exponent 0 where they can, which spares rescaling.
	if exp > 0 {
		if whole, ok := shift(coef, exp); ok {
			return New(whole, 0), nil
		}
	}
	if exp > math.MaxInt8 {
		coef, ok = shift(coef, exp-math.MaxInt8)
		exp = math.MaxInt8
	}
	if !ok || exp < math.MinInt8 {
		return Decimal{}, invalid("%.48q is out of range: exponents run from -128 to 127", string(text))
	}
	return New(coef, int8(exp)), nil
}

// parseExponent reads nothing, or a suffix such as "e-8".
func parseExponent[T string | []byte](text T) (power int, ok bool) {
	if len(text) == 0 {
		return 0, true
	}
	digits, negative := cutSign(text[1:])
	for i := range len(digits) {
		if digits[i]-'0' > 9 {
			return 0, false
		}
		power = int(min(int64(power)*10+int64(digits[i]-'0'), 1<<30))
	}
	if negative {
		power = -power
	}
	return power, len(digits) > 0
}

func cutSign[T string | []byte](text T) (rest T, negative bool) {
	if len(text) > 0 && (text[0] == '-' || text[0] == '+') {
		return text[1:], text[0] == '-'
	}
	return text, false
}

func notANumber(text string) error { return invalid("%.48q is not a decimal number", text) }

// String returns d with no exponent and no trailing zeros, or "unknown".
func (d Decimal) String() string {
	var buf [48]byte
	return string(d.appendText(buf[:0]))
}

func (d Decimal) appendText(dst []byte) []byte {
	switch {
	case d.IsUnknown():
		return append(dst, unknownText...)
	case d.coef == 0:
		return append(dst, '0')
	case d.coef < 0:
		dst = append(dst, '-')
	}
	coef, exp := magnitude(d.coef), int(d.exp)
	for exp < 0 && coef%10 == 0 {
		coef /= 10
		exp++
	}
	var buf [20]byte
	digits := strconv.AppendUint(buf[:0], coef, 10)
	whole := len(digits) + exp
	switch {
	case exp >= 0:
		return appendZeros(append(dst, digits...), exp)
	case whole > 0:
		return append(append(append(dst, digits[:whole]...), '.'), digits[whole:]...)
	}
	return append(appendZeros(append(dst, "0."...), -whole), digits...)
}

func appendZeros(dst []byte, count int) []byte {
	for range count {
		dst = append(dst, '0')
	}
	return dst
}

// AppendText implements encoding.TextAppender, with the text of String.
func (d Decimal) AppendText(dst []byte) ([]byte, error) { return d.appendText(dst), nil }

// MarshalText implements encoding.TextMarshaler, with the text of String.
func (d Decimal) MarshalText() ([]byte, error) { return d.appendText(nil), nil }

// UnmarshalText implements encoding.TextUnmarshaler. It reads what Parse does,
// and "unknown". It does not allocate.
func (d *Decimal) UnmarshalText(text []byte) error {
	if string(text) == unknownText {
		*d = Unknown()
		return nil
	}
	parsed, err := parse(text)
	if err == nil {
		*d = parsed
	}
	return err
}

// MarshalJSON returns d as a JSON string, or null for Unknown.
func (d Decimal) MarshalJSON() ([]byte, error) { return d.appendJSON(nil), nil }

func (d Decimal) appendJSON(dst []byte) []byte {
	if d.IsUnknown() {
		return append(dst, "null"...)
	}
	return append(d.appendText(append(dst, '"')), '"')
}

// UnmarshalJSON reads a JSON string or number exactly, and null as Unknown.
func (d *Decimal) UnmarshalJSON(value []byte) error {
	text := string(value)
	if text == "null" {
		*d = Unknown()
		return nil
	}
	if len(value) > 0 && value[0] == '"' && json.Unmarshal(value, &text) != nil {
		return notANumber(string(value))
	}
	parsed, err := parse(text)
	if err == nil {
		*d = parsed
	}
	return err
}
