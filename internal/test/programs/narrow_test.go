package programs

import (
	"fmt"
	"math"

	"github.com/reprise/reprise/tensor"
)

// floatType is a type of 16-bit floats.
type floatType struct {
	dtype         tensor.DType
	digits        int // binary ones
	leastExponent int // of its last digit
	greatest      float64
	exact, near   op
}

var (
	float16  = floatType{tensor.Float16, 11, -24, 65504, opHalf, opNearHalf}
	bfloat16 = floatType{tensor.BFloat16, 8, -133, 1e30, opBFloat, opNearBFloat}
)

func (f floatType) nearest(x float64) float64 {
	_, exponent := math.Frexp(x)
	last := max(exponent-f.digits, f.leastExponent)
	return math.Ldexp(math.RoundToEven(math.Ldexp(x, -last)), last)
}

func (f floatType) through(x T) T { return x.Cast(f.dtype).Cast(tensor.Float32) }

func (f floatType) round(t *tape, x scalar) scalar {
	e := t.entries[t.step(f.nearest, x)]
	if math.Abs(e.value)+e.error > f.greatest {
		e.error, t.overflows = math.Inf(1), true
	}
	return t.push(entry{e.value, e.error, f.exact, x, none})
}

func (f floatType) rounded(t *tape, x array) array {
	return x.mapped(func(e scalar) scalar { return f.round(t, e) })
}

// perhapsRounded allows for the rounding of x, and of its gradient, without relying on it.
func (f floatType) perhapsRounded(t *tape, x array) array {
	return x.mapped(func(e scalar) scalar { return t.apply(f.near, e) })
}

// narrow adds arithmetic in 16-bit floats.
func narrow(g *generator, x int) {
	f, shape := oneOf(g, float16, bfloat16), g.shapes[x]
	o, axes := oneOf(g, binaries[:3]...), g.Perm(len(shape))[:min(len(shape), g.IntN(2))]
	for _, axis := range axes {
		shape = with(shape, axis, 1)
	}
	g.op(fmt.Sprint(o.name, " in ", f.dtype, ", summed along ", axes), shape, []int{x, g.operand(g.shapes[x])}, func(x tensors) T {
		y := o.record(x[0].Cast(f.dtype), x[1].Cast(f.dtype))
		if len(axes) > 0 {
			y = y.SumKeep(axes...)
		}
		return y.Cast(tensor.Float32)
	}, func(t *tape, x []array) array {
		y := zip(f.rounded(t, x[0]), f.rounded(t, x[1]), func(a, b scalar) scalar { return o.interpret(t, a, b) })
		return f.rounded(t, f.rounded(t, y).reduced(axes, t.sum))
	})
}

// narrowable is as op, for an op that rounds only its result, but now and then it is in 16-bit floats.
func (g *generator) narrowable(text string, shape, args []int, record func(x tensors) T, interpret func(t *tape, x []array) array) int {
	if g.IntN(10) > 0 {
		return g.op(text, shape, args, record, interpret)
	}
	f := oneOf(g, float16, float16, bfloat16)
	return g.op(fmt.Sprint(text, " in ", f.dtype), shape, args, func(x tensors) T {
		return record(each(x, func(x T) T { return x.Cast(f.dtype) })).Cast(tensor.Float32)
	}, func(t *tape, x []array) array {
		return f.perhapsRounded(t, interpret(t, each(x, func(x array) array { return f.rounded(t, x) })))
	})
}

// mixable is as op, for a matmul of two operands and perhaps a bias, but now and then it is in 16 bits or mixed precision.
func (g *generator) mixable(text string, shape, args []int, record func(x tensors) T, interpret func(t *tape, x []array) array) int {
	switch mixed := g.mixes(); {
	case !mixed && len(args) == 2:
		return g.narrowable(text, shape, args, record, interpret)
	case !mixed:
		return g.op(text, shape, args, record, interpret)
	}
	return g.mixed(g.op(text, shape, args, record, func(t *tape, x []array) array {
		x[0], x[1] = float16.perhapsRounded(t, x[0]), float16.perhapsRounded(t, x[1])
		return float16.perhapsRounded(t, interpret(t, x))
	}))
}

// mixes reports whether an op is to have mixed precision. A large one often has, since only that reaches matrix units.
func (g *generator) mixes() bool { return g.IntN(6) == 0 || g.largeLayer && g.IntN(4) == 0 }

// mixed puts the last statement, whose result it is given and returns, under mixed precision.
func (g *generator) mixed(result int) int {
	if result >= 0 {
		(*g.current)[len(*g.current)-1].mixed = true
	}
	return result
}
