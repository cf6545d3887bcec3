package grammar

import (
	"fmt"
	"math"
	"math/big"
	"slices"
	"strings"
)

// These keep a model from writing digits for ever, or more than a float64 can hold.
const (
	maxWholeDigits    = 30
	maxFractionDigits = 24
	maxExponentDigits = 2
)

// numberLimits are the keywords for numbers.
type numberLimits struct {
	types        typeSet
	lower, upper []bound
	factors      []*big.Rat
}

type bound struct {
	*big.Rat
	exclusive bool
}

func (l *numberLimits) add(more numberLimits) {
	l.lower, l.upper, l.factors = append(l.lower, more.lower...), append(l.upper, more.upper...), append(l.factors, more.factors...)
}

func (l *numberLimits) constants() []*big.Rat {
	all := slices.Clone(l.factors)
	for _, b := range slices.Concat(l.lower, l.upper) {
		all = append(all, b.Rat)
	}
	return all
}

// cost is the work of arithmetic on the limits. A multiple of all the factors is as long as they are together.
func (l *numberLimits) cost() int {
	steps := 16
	for _, n := range l.constants() {
		steps += 64 + n.Num().BitLen() + n.Denom().BitLen()
	}
	return steps * max(len(l.factors), 1)
}

func (l *numberLimits) contain(n *big.Rat) bool {
	beyond := func(side int) func(bound) bool {
		return func(b bound) bool { return n.Cmp(b.Rat) == side || b.exclusive && n.Cmp(b.Rat) == 0 }
	}
	return (l.types&fractionType != 0 || l.types&integerType != 0 && n.IsInt()) &&
		!slices.ContainsFunc(l.lower, beyond(-1)) && !slices.ContainsFunc(l.upper, beyond(1)) &&
		!slices.ContainsFunc(l.factors, func(f *big.Rat) bool { return !new(big.Rat).Quo(n, f).IsInt() })
}

// A numberRule is what a number must satisfy. One with limits is written without an
// exponent, so that its first digits put it in a few intervals; it can be finished if one
// of those has a multiple of step. In a frame of a number, count is the digits of the
// part that it is in, and text, if there are limits, all of it so far.
type numberRule struct {
	fractions bool
	places    int // the most digits after the point

	// These are in units of the last place. step is nil if there are no limits.
	step               *big.Int
	positive, negative interval // of the magnitude
}

func (r *numberRule) String() string {
	return fmt.Sprintln(r.fractions, r.places, r.step, r.positive.lo, r.positive.hi, r.negative.lo, r.negative.hi)
}

type interval struct{ lo, hi *big.Int }

func powerOfTen(n int) *big.Int { return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n)), nil) }

// newNumberRule returns nil if no number is within the limits.
func newNumberRule(l numberLimits) *numberRule {
	r := &numberRule{fractions: l.types&fractionType != 0, places: maxFractionDigits}
	constants, whole := l.constants(), maxWholeDigits
	if len(constants) == 0 {
		return r
	}
	for _, n := range constants {
		r.places, whole = max(r.places, decimals(n)+1), max(whole, len(n.FloatString(0))+1)
	}
	if r.step = big.NewInt(1); !r.fractions {
		r.step = powerOfTen(r.places)
	}
	for _, factor := range l.factors {
		f := r.above(bound{Rat: factor})
		r.step.Mul(r.step, f.Div(f, new(big.Int).GCD(nil, nil, f, r.step)))
	}
	hi := powerOfTen(whole + r.places)
	lo := new(big.Int).Neg(hi)
	for _, b := range l.lower {
		lo = greater(lo, r.above(b))
	}
	for _, b := range l.upper {
		hi = lesser(hi, new(big.Int).Neg(r.above(bound{new(big.Rat).Neg(b.Rat), b.exclusive})))
	}
	r.positive = interval{greater(lo, new(big.Int)), hi}
	r.negative = interval{greater(new(big.Int).Neg(hi), big.NewInt(1)), new(big.Int).Neg(lo)}
	if !r.hasMultiple(r.positive, r.positive) && !r.hasMultiple(r.negative, r.negative) {
		return nil
	}
	return r
}

// above returns the least number of units that satisfies a lower bound. A fraction
// stays beyond an exclusive one even when it is read as a float64.
func (r *numberRule) above(b bound) *big.Int {
	n := b.Rat
	if f, _ := n.Float64(); b.exclusive && r.fractions && math.Abs(f) < math.MaxFloat64 {
		n = new(big.Rat).SetFloat64(math.Nextafter(f, math.Inf(1)))
	}
	units, rest := new(big.Int).DivMod(new(big.Int).Mul(n.Num(), powerOfTen(r.places)), n.Denom(), new(big.Int))
	if rest.Sign() > 0 || b.exclusive && n == b.Rat {
		units.Add(units, big.NewInt(1))
	}
	return units
}

func greater(a, b *big.Int) *big.Int {
	if a.Cmp(b) > 0 {
		return a
	}
	return b
}

func lesser(a, b *big.Int) *big.Int {
	if a.Cmp(b) < 0 {
		return a
	}
	return b
}

// hasMultiple reports whether two intervals have a multiple of step in common.
func (r *numberRule) hasMultiple(a, b interval) bool {
	lo, hi := greater(a.lo, b.lo), lesser(a.hi, b.hi)
	if lo.Cmp(hi) > 0 {
		return false
	}
	last := new(big.Int).Mod(hi, r.step)
	return last.Sub(hi, last).Cmp(lo) >= 0
}

// within reports whether a text is a number within the limits, or if it is not ended, begins one.
func (r *numberRule) within(text string, ended bool) bool {
	text, negative := strings.CutPrefix(text, "-")
	allowed := r.positive
	if negative {
		allowed = r.negative
	}
	if text == "" {
		return r.hasMultiple(allowed, allowed)
	}
	whole, fraction, pointed := strings.Cut(text, ".")
	digits, _ := new(big.Int).SetString(whole+fraction, 10)
	lo, hi, one, ten := new(big.Int), new(big.Int), big.NewInt(1), big.NewInt(10)
	for unit := powerOfTen(r.places - len(fraction)); lo.Mul(digits, unit).Cmp(allowed.hi) <= 0; unit.Mul(unit, ten) {
		if hi.Set(lo); !ended {
			hi.Add(hi, unit).Sub(hi, one)
		}
		if found := r.hasMultiple(allowed, interval{lo, hi}); found || ended || pointed || whole == "0" {
			return found
		}
	}
	return false
}

// The phases of a number.
const (
	beforeNumber phase = iota
	afterMinus
	afterZero
	inWhole
	inFraction
	afterE
	inExponent
)

func isDigit(b byte) bool { return '0' <= b && b <= '9' }

// scan moves a frame over a byte, and reports whether the number can then be finished.
func (r *numberRule) scan(f *frame, b byte) bool {
	limited, hasDigits := r.step != nil, f.count > 0
	switch {
	case isDigit(b):
		if !r.scanDigit(f, b) {
			return false
		}
	case b == '-' && f.phase == beforeNumber:
		f.phase = afterMinus
	case b == '.' && r.fractions && hasDigits && f.phase < inFraction:
		f.phase, f.count = inFraction, 0
	case (b == 'e' || b == 'E') && r.fractions && !limited && hasDigits && f.phase < afterE:
		f.phase, f.count = afterE, 0
	case (b == '+' || b == '-') && f.phase == afterE:
		f.phase = inExponent
	default:
		return false
	}
	if limited {
		f.text += string(rune(b))
	}
	return !limited || r.within(f.text, false)
}

func (r *numberRule) scanDigit(f *frame, b byte) bool {
	switch f.count++; f.phase {
	case beforeNumber, afterMinus:
		if f.phase = inWhole; b == '0' {
			f.phase = afterZero
		}
		return true
	case inWhole:
		return r.step != nil || f.count <= maxWholeDigits
	case inFraction:
		return int(f.count) <= r.places
	case afterE, inExponent:
		f.phase = inExponent
		return f.count <= maxExponentDigits
	default:
		return false
	}
}

func (r *numberRule) complete(f *frame) bool {
	return f.count > 0 && (r.step == nil || r.within(f.text, true))
}
