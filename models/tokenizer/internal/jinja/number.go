package jinja

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

func tooLarge() failure { return unsupported("an integer of more than %d bits", strconv.IntSize) }

// toInt returns the value of an int, or of a bool, which Python counts as one.
func toInt(v Value) (int, bool) {
	if b, ok := v.(bool); ok {
		if b {
			return 1, true
		}
		return 0, true
	}
	n, ok := v.(int)
	return n, ok
}

func asInt(v Value) int {
	n, ok := toInt(v)
	if !ok {
		panic(wrongType(v, "an integer"))
	}
	return n
}

func isNumber(v Value) bool {
	_, ok := toInt(v)
	return ok || is[float64](v)
}

func asFloat(v Value) float64 {
	if f, ok := v.(float64); ok {
		return f
	}
	return float64(asInt(v))
}

// truncate is Python's int of a float.
func truncate(f float64) int {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		panic(fail("%s has no integer value", formatFloat(f)))
	} else if f < math.MinInt || f >= math.MaxInt {
		panic(tooLarge())
	}
	return int(f)
}

// formatFloat is Python's repr.
func formatFloat(f float64) string {
	switch size := math.Abs(f); {
	case math.IsNaN(f) || math.IsInf(f, 0):
		return strings.ToLower(strings.TrimPrefix(strconv.FormatFloat(f, 'f', 0, 64), "+"))
	case size >= 1e16 || size < 1e-4 && f != 0:
		return strconv.FormatFloat(f, 'e', -1, 64)
	case f == math.Trunc(f):
		return strconv.FormatFloat(f, 'f', 1, 64)
	}
	return strconv.FormatFloat(f, 'f', -1, 64)
}

const digits = `\d(_?\d)*`

var (
	floatSyntax = regexp.MustCompile(`^[-+]?((` + digits + `(\.(` + digits + `)?)?|\.` + digits + `)(e[-+]?` + digits + `)?|inf|infinity|nan)$`)
	intSyntax   = regexp.MustCompile(`^[-+]?[\da-z](_?[\da-z])*$`)
)

// numeral returns s as Python's int and float see it.
func numeral(s string) string {
	return strings.Map(func(c rune) rune {
		if c > unicode.MaxASCII && unicode.IsDigit(c) {
			panic(unsupported("the digit %q", c))
		} else if 'A' <= c && c <= 'Z' {
			return unicode.ToLower(c)
		}
		return c
	}, strings.TrimSpace(s))
}

func parseFloat(s string) (float64, bool) {
	if s = numeral(s); !floatSyntax.MatchString(s) {
		return 0, false
	} else if strings.HasSuffix(s, "nan") {
		return math.NaN(), true
	}
	f, _ := strconv.ParseFloat(strings.ReplaceAll(s, "_", ""), 64) // out of range is infinite, as in Python
	return f, true
}

func parseInt(s string, base int) (int, bool) {
	if base != 2 && base != 8 && base != 10 && base != 16 {
		panic(unsupported("the base %d", base))
	}
	s = numeral(s)
	unsigned := strings.TrimLeft(s, "+-")
	if prefix := map[int]string{2: "0b", 8: "0o", 16: "0x"}[base]; prefix != "" && len(unsigned) > 2 && unsigned[:2] == prefix {
		s = strings.Replace(s, prefix, "0", 1)
	}
	n, err := strconv.ParseInt(strings.ReplaceAll(s, "_", ""), base, 0)
	if errors.Is(err, strconv.ErrRange) {
		panic(tooLarge())
	}
	return int(n), err == nil && intSyntax.MatchString(s)
}

// toFloat is Python's float, with false where that raises a TypeError or a ValueError.
func (r *renderer) toFloat(v Value) (float64, bool) {
	if u, ok := v.(undefined); ok {
		panic(u.failure())
	} else if t, ok := toText(v); ok {
		r.spend(len(t.s))
		return parseFloat(t.s)
	} else if !isNumber(v) {
		return 0, false
	}
	return asFloat(v), true
}

func floatFilter(r *renderer, v Value, a arguments) Value {
	otherwise := a.bind("default", 0.0)[0]
	if f, ok := r.toFloat(v); ok {
		return f
	}
	return otherwise
}

func intFilter(r *renderer, v Value, a arguments) Value {
	p := a.bind("default", 0, "base", 10)
	f, ok := r.toFloat(v)
	if n, whole := toInt(v); whole {
		return n
	} else if t, isText := toText(v); isText {
		if n, whole := parseInt(t.s, asInt(p[1])); whole {
			return n
		}
		ok = ok && !math.IsInf(f, 0)
	}
	if !ok || math.IsNaN(f) {
		return p[0]
	}
	return truncate(f)
}

func absFilter(_ *renderer, v Value) Value {
	if f, ok := v.(float64); ok {
		return math.Abs(f)
	} else if asInt(v) < 0 {
		return unary("-", v)
	}
	return asInt(v)
}

func roundFilter(_ *renderer, v Value, a arguments) Value {
	p := a.bind("precision", 0, "method", plain("common"))
	places, method := asInt(p[0]), asText(p[1]).s
	if places < 0 || places > 15 {
		panic(unsupported("rounding to %d places", places))
	}
	switch method {
	case "common":
		if n, ok := toInt(v); ok {
			return n
		}
		f, _ := strconv.ParseFloat(strconv.FormatFloat(asFloat(v), 'f', places, 64), 64)
		return f
	case "floor", "ceil":
		if !is[float64](v) {
			return asFloat(v)
		}
		round, scale := math.Floor, math.Pow10(places)
		if method == "ceil" {
			round = math.Ceil
		}
		return intArithmetic("/", truncate(round(asFloat(v)*scale)), truncate(scale))
	}
	panic(fail("round's method must be common, ceil or floor"))
}
