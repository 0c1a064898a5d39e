package market_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/tickbus/tickbus/client/market"
)

var anyDecimal = rapid.Custom(func(t *rapid.T) market.Decimal {
	return market.New(
		rapid.OneOf(rapid.Int64Range(-20, 20), rapid.Int64Min(math.MinInt64+1)).Draw(t, "coefficient"),
		rapid.OneOf(rapid.Int8Range(-3, 3), rapid.Int8()).Draw(t, "exponent"))
})

func exact(d market.Decimal) *big.Rat {
	coefficient, exponent := d.Parts()
	r, _ := new(big.Rat).SetString(fmt.Sprintf("%de%d", coefficient, exponent))
	return r
}

func TestParseGivesCanonicalText(t *testing.T) {
	for text, want := range map[string]string{
		"320.1400": "320.14", "-37.63": "-37.63", "+5": "5", ".5": "0.5", "5.": "5", "-0.0": "0", "007": "7",
		"1e-8": "0.00000001", "9E17": "900000000000000000", "1.5e+3": "1500", "0e999999999999": "0",
		"9223372036854775807": "9223372036854775807", "-0.9223372036854775807": "-0.9223372036854775807",
		"1.000000000000000000000000000000": "1", "1e130": "1" + strings.Repeat("0", 130),
	} {
		if got, err := market.Parse(text); err != nil || got.String() != want {
			t.Errorf("Parse(%q) = %v, %v; want %s", text, got, err, want)
		}
	}
}

func TestParseRefusesWhatItCannotKeepExactly(t *testing.T) {
	for _, text := range []string{
		"", "-", ".", "e5", "1e", "1e+", "1.2.3", "1,5", " 1", "--1", "0x10", "1_000", "NaN", "Inf", "unknown", "1e1.5",
		"9223372036854775808", "-9223372036854775808", "0.12345678901234567891", "1e-129", "1e146", "1e99999999999999999999",
	} {
		if got, err := market.Parse(text); !errors.Is(err, market.ErrInvalid) {
			t.Errorf("Parse(%q) = %v, %v; want a refusal", text, got, err)
		}
	}
}

func TestDecimalsAgreeWithRationals(t *testing.T) {
	canonical := regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d*[1-9])?$`)
	rapid.Check(t, func(t *rapid.T) {
		a, b := anyDecimal.Draw(t, "a"), anyDecimal.Draw(t, "b")
		if got, want := a.Compare(b), exact(a).Cmp(exact(b)); got != want {
			t.Fatalf("Compare = %d, want %d", got, want)
		}
		back, err := market.Parse(a.String())
		if err != nil || !back.Equal(a) || exact(back).Cmp(exact(a)) != 0 || !canonical.MatchString(a.String()) {
			t.Fatalf("%v came back as %v, %v", a, back, err)
		}
		if want, _ := exact(a).Float64(); a.Float64() != want {
			t.Fatalf("Float64 = %v, want %v", a.Float64(), want)
		}
		_, exponent := b.Parts()
		count := new(big.Rat).Quo(exact(a), exact(market.New(1, exponent)))
		fits := count.IsInt() && count.Num().IsInt64()
		if got, ok := a.Scaled(exponent); ok != fits || ok && got != count.Num().Int64() {
			t.Fatalf("Scaled(%d) = %d, %v; want %v", exponent, got, ok, count)
		}
	})
}

func TestUnknownIsNoNumber(t *testing.T) {
	u := market.Unknown()
	if _, ok := u.Scaled(0); ok || u.IsZero() || !math.IsNaN(u.Float64()) || u.Compare(market.New(-9, 127)) != -1 {
		t.Error("Unknown passed for a number")
	}
	var sizes []market.Decimal
	if err := json.Unmarshal([]byte(`[null, 0.1, "2.50"]`), &sizes); err != nil {
		t.Fatal(err)
	}
	if got, _ := json.Marshal(sizes); string(got) != `[null,"0.1","2.5"]` {
		t.Errorf("got %s", got)
	}
}
