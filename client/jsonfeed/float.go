package jsonfeed

import (
	"bytes"
	"strconv"

	"github.com/tickbus/tickbus/internal/jsonscan"
)

// wouldRound reports whether a number loses a digit in a float of some bits. It
// does not if printing the float gives it back, whether in the fewest digits, as
// for 0.1, or in as many as it has, as for C's 0.10000000000000001.
func wouldRound(number []byte, bits int) bool {
	if jsonscan.IsString(number) {
		number = jsonscan.Unquote(number) // for a field with the string option
	}
	safeDigits := 15
	if bits == 32 {
		safeDigits = 6
	}
	if len(number) <= safeDigits && !bytes.ContainsAny(number, "eE") {
		return false
	}
	f, err := strconv.ParseFloat(string(number), bits)
	if err != nil {
		return false // encoding/json refuses it
	}
	digits := significant(number)
	printsAs := func(decimals int) bool {
		return bytes.Equal(digits, significant(strconv.AppendFloat(nil, f, 'e', decimals, bits)))
	}
	return !printsAs(-1) && !printsAs(len(digits)-1)
}

// significant returns a number's digits, without its exponent or outer zeros.
func significant(number []byte) []byte {
	if e := bytes.IndexAny(number, "eE"); e >= 0 {
		number = number[:e]
	}
	return bytes.Trim(bytes.Replace(number, []byte("."), nil, 1), "-0")
}
