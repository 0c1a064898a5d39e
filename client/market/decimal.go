package market

import (
	"cmp"
	"math"
	"math/bits"
	"strconv"
)

// Decimal is an exact number: a coefficient times a power of ten. The zero
// value is 0. One number has many forms (15e-1, 150e-2), so == does not
// compile; use Equal or Compare.
type Decimal struct {
	_    [0]func()
	coef int64
	exp  int8
}

// unknownCoef is the one int64 with no negation, so every other coefficient has one.
const unknownCoef = math.MinInt64

var powersOfTen = [...]uint64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9,
	1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18}

// New returns coefficient × 10^exponent: New(32014, -2) is 320.14. The
// coefficient math.MinInt64 is not a number, and gives Unknown.
func New(coefficient int64, exponent int8) Decimal {
	return Decimal{coef: coefficient, exp: exponent}
}

// Unknown returns the size of a level or trade whose source gives none. It is
// not a valid price, except in the cancellation of a trade.
func Unknown() Decimal { return Decimal{coef: unknownCoef} }

// IsUnknown reports whether d is Unknown.
func (d Decimal) IsUnknown() bool { return d.coef == unknownCoef }

// IsZero reports whether d is 0.
func (d Decimal) IsZero() bool { return d.coef == 0 }

// Parts returns arguments for New that give d. Which of a number's forms they
// are is not specified; Scaled gives a chosen one.
func (d Decimal) Parts() (coefficient int64, exponent int8) { return d.coef, d.exp }

// Scaled returns d as a count of 10^exponent: 320.14 at -4 is 3201400. It
// reports false if that count is not whole or does not fit, or d is Unknown.
func (d Decimal) Scaled(exponent int8) (int64, bool) {
	if d.IsUnknown() {
		return 0, false
	}
	return rescale(d.coef, d.exp, exponent)
}

// rescale moves a coefficient between exponents. Zero and unknown are the
// same at every exponent.
func rescale(coef int64, from, to int8) (int64, bool) {
	if from == to {
		return coef, true
	}
	return shift(coef, int(from)-int(to))
}

// shift multiplies coef by 10^places, and reports whether that is exact.
func shift(coef int64, places int) (int64, bool) {
	switch {
	case coef == 0 || coef == unknownCoef:
		return coef, true
	case places >= len(powersOfTen) || -places >= len(powersOfTen):
		return 0, false
	case places < 0:
		unit := int64(powersOfTen[-places])
		if coef%unit != 0 {
			return 0, false
		}
		return coef / unit, true
	}
	if hi, lo := bits.Mul64(magnitude(coef), powersOfTen[places]); hi != 0 || lo > math.MaxInt64 {
		return 0, false
	}
	return coef * int64(powersOfTen[places]), true
}

func magnitude(n int64) uint64 {
	if n < 0 {
		return uint64(-n)
	}
	return uint64(n)
}

// Equal reports whether d and e are the same number, or both Unknown.
func (d Decimal) Equal(e Decimal) bool { return d.Compare(e) == 0 }

// Compare returns -1, 0 or +1 as d is below, equal to or above e. Unknown is
// below every number.
func (d Decimal) Compare(e Decimal) int {
	if d.exp == e.exp || d.IsUnknown() || e.IsUnknown() {
		return cmp.Compare(d.coef, e.coef)
	}
	if d.exp < e.exp {
		return -e.Compare(d)
	}
	if coef, ok := shift(d.coef, int(d.exp)-int(e.exp)); ok {
		return cmp.Compare(coef, e.coef)
	}
	// d overflows at e's exponent, so it is further from zero than e.
	return cmp.Compare(d.coef, 0)
}

// Float64 returns the nearest float64, or NaN for Unknown.
func (d Decimal) Float64() float64 {
	switch {
	case d.IsUnknown():
		return math.NaN()
	case d.exp <= 0 && -int(d.exp) < len(powersOfTen) && magnitude(d.coef) <= 1<<53:
		// Both operands are exact, so the quotient is rounded only once.
		return float64(d.coef) / float64(powersOfTen[-d.exp])
	}
	var buf [48]byte
	f, _ := strconv.ParseFloat(string(d.appendText(buf[:0])), 64) // always in range
	return f
}
