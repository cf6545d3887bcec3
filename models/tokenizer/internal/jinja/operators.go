package jinja

import (
	"math"
	"math/big"
	"slices"
)

func unary(op string, x Value) Value {
	if op == "not" {
		return !truth(x)
	}
	if f, ok := x.(float64); ok {
		if op == "-" {
			return -f
		}
		return f
	}
	return intArithmetic(op, 0, asInt(x))
}

func (r *renderer) binary(op string, x, y Value) Value {
	if op == "~" {
		return r.concat(r.str(x), r.str(y))
	}
	a, aIsInt := toInt(x)
	b, bIsInt := toInt(y)
	switch {
	case aIsInt && bIsInt:
		return intArithmetic(op, a, b)
	case isNumber(x) && isNumber(y):
		return floatArithmetic(op, asFloat(x), asFloat(y))
	case op == "+" && isText(x) && isText(y):
		return r.addTexts(x, y)
	case op == "%" && isText(x):
		return r.percentFormat(x, y)
	case op == "*" && aIsInt:
		return r.times(y, a)
	case op == "*" && bIsInt:
		return r.times(x, b)
	}
	s, _ := x.(*sequence)
	t, _ := y.(*sequence)
	if op == "+" && s != nil && t != nil && s.concrete() && s.kind == t.kind {
		r.fit(len(s.items)+len(t.items), bytesPerStep)
		r.spend(len(s.items) + len(t.items))
		return &sequence{s.kind, slices.Concat(s.items, t.items)}
	}
	panic(wrongOperands(op, x, y))
}

func wrongOperands(op string, x, y Value) failure {
	for _, v := range []Value{x, y} {
		if u, ok := v.(undefined); ok {
			return u.failure()
		} else if s, ok := v.(*sequence); ok && (s.kind == keysKind || s.kind == itemsKind) {
			return unsupported("%s on a %s", op, s.kind) // these are sets in Python
		}
	}
	return fail("%s does not apply to %s and %s", op, typeName(x), typeName(y))
}

func (r *renderer) addTexts(x, y Value) Value {
	if is[markup](x) || is[markup](y) {
		return markup{r.concat(r.escape(x).Text, r.escape(y).Text)}
	}
	return r.concat(asText(x), asText(y))
}

func (r *renderer) times(v Value, count int) Value {
	if t, ok := toText(v); ok {
		return like(v, r.repeat(t, count))
	}
	s, ok := v.(*sequence)
	if !ok || !s.concrete() {
		panic(wrongOperands("*", v, count))
	}
	count = max(count, 0)
	r.fit(count, len(s.items)*bytesPerStep)
	r.spend(count * len(s.items))
	return &sequence{s.kind, slices.Repeat(s.items, count)}
}

func divisionByZero() failure { return fail("division by zero") }

func intArithmetic(op string, a, b int) Value {
	if b == 0 && (op == "/" || op == "//" || op == "%") {
		panic(divisionByZero())
	}
	x, y := big.NewInt(int64(a)), big.NewInt(int64(b))
	switch op {
	case "+":
		x.Add(x, y)
	case "-":
		x.Sub(x, y)
	case "*":
		x.Mul(x, y)
	case "/":
		quotient, _ := new(big.Rat).SetFrac(x, y).Float64()
		return math.Copysign(quotient, float64(a)/float64(b))
	case "//", "%":
		// Go rounds the quotient towards zero, and Python down.
		rest := a % b
		if x.Quo(x, y); rest != 0 && rest < 0 != (b < 0) {
			rest += b
			x.Sub(x, big.NewInt(1))
		}
		if op == "%" {
			return rest
		}
	case "**":
		// Jinja's result for a negative base depends on whether it is a constant.
		if a < 0 || b < 0 {
			panic(unsupported("** with a negative number"))
		} else if a > 1 && b >= 64 {
			panic(tooLarge())
		}
		x.Exp(x, y, nil)
	}
	if !x.IsInt64() || int64(int(x.Int64())) != x.Int64() {
		panic(tooLarge())
	}
	return int(x.Int64())
}

func floatArithmetic(op string, a, b float64) float64 {
	switch op {
	case "+":
		return a + b
	case "-":
		return a - b
	case "*":
		return a * b
	case "**":
		panic(unsupported("** with a float")) // the last digit depends on the C library
	}
	if b == 0 {
		panic(divisionByZero())
	} else if op == "/" {
		return a / b
	}
	// The remainder is exact and has the divisor's sign. The quotient follows from it.
	rest := math.Mod(a, b)
	quotient := (a - rest) / b
	if rest != 0 && rest < 0 != (b < 0) {
		rest, quotient = rest+b, quotient-1
	}
	if op == "%" {
		return math.Copysign(rest, b)
	}
	whole := math.Floor(quotient)
	if quotient-whole > 0.5 {
		whole++
	}
	return math.Copysign(whole, a/b)
}
