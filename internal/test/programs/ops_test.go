package programs

import (
	"math"
	"slices"

	"github.com/reprise/reprise/tensor"
)

type T = *tensor.Tensor

// ops each add an op of a value, if its shape allows. The commoner stand twice.
var ops = []func(g *generator, x int){
	unary, unary, unary, binary, binary, binary, binary, reduction, reduction, alongAxis, alongAxis,
	product, product, product, gemm,
	reshape, permute, permute, expand, slice, pad, concat, take, window, update, rearrange,
	scatter, sorting, normalization, fourier, narrow, integers,
	attention, attention, quantized, quantized, convolution, convolution, pooling, resize, gridSample,
}

// op adds a statement that needs neither the scope nor variables.
func (g *generator) op(text string, shape, args []int, record func(x tensors) T, interpret func(t *tape, x []array) array) int {
	return g.emit(shape, &statement{
		text: text, args: args,
		interpret: func(m *interpreter, x []array) array { return interpret(&m.tape, x) },
		record:    func(_ *tensor.Scope, _ *recorder, x tensors) T { return record(x) },
	})
}

func applying(o op) func(*tape, scalar) scalar {
	return func(t *tape, x scalar) scalar { return t.apply(o, x) }
}

func stepping(f func(float64) float64) func(*tape, scalar) scalar {
	return func(t *tape, x scalar) scalar { return t.step(f, x) }
}

func (t *tape) rsqrt(x scalar) scalar { return t.apply(opInverse, t.apply(opSqrt, x)) }

func (t *tape) aboveOne(x scalar) scalar { return t.shift(t.mul(x, x), 1) }
func aboveOne(x T) T                     { return x.Square().AddScalar(1) }

func (t *tape) sigmoid(x scalar) scalar {
	return t.shift(t.scale(t.apply(opTanh, t.scale(x, 0.5)), 0.5), 0.5)
}

var unaries = []struct {
	name      string
	record    func(T) T
	interpret func(*tape, scalar) scalar
}{
	{"Tanh", T.Tanh, applying(opTanh)},
	{"Sin", T.Sin, applying(opSin)},
	{"Cos", T.Cos, applying(opCos)},
	{"Erf", T.Erf, applying(opErf)},
	{"Sigmoid", T.Sigmoid, (*tape).sigmoid},
	{"StopGrad", T.StopGrad, (*tape).stop},
	{"SiLU", T.SiLU, func(t *tape, x scalar) scalar { return t.mul(x, t.sigmoid(x)) }},
	{"Square", T.Square, func(t *tape, x scalar) scalar { return t.mul(x, x) }},
	{"Neg", T.Neg, func(t *tape, x scalar) scalar { return t.scale(x, -1) }},
	{"ReLU", T.ReLU, func(t *tape, x scalar) scalar { return t.mul(x, t.less(t.constant(0), x)) }},
	{"Abs", T.Abs, func(t *tape, x scalar) scalar {
		return t.mul(x, t.sub(t.less(t.constant(0), x), t.less(x, t.constant(0))))
	}},
	{"GELU", T.GELU, func(t *tape, x scalar) scalar {
		return t.mul(t.scale(x, 0.5), t.shift(t.apply(opErf, t.scale(x, 1/math.Sqrt2)), 1))
	}},
	{"0.3x + 1", func(x T) T { return x.Scale(0.3).AddScalar(1) }, func(t *tape, x scalar) scalar { return t.shift(t.scale(x, 0.3), 1) }},
	{"Exp(Sin)", func(x T) T { return x.Sin().Exp() }, func(t *tape, x scalar) scalar { return t.apply(opExp, t.apply(opSin, x)) }},
	{"Log(x² + 1)", func(x T) T { return aboveOne(x).Log() }, func(t *tape, x scalar) scalar { return t.apply(opLog, t.aboveOne(x)) }},
	{"Sqrt(x² + 1)", func(x T) T { return aboveOne(x).Sqrt() }, func(t *tape, x scalar) scalar { return t.apply(opSqrt, t.aboveOne(x)) }},
	{"Rsqrt(x² + 1)", func(x T) T { return aboveOne(x).Rsqrt() }, func(t *tape, x scalar) scalar { return t.rsqrt(t.aboveOne(x)) }},
	{"Log2(x² + 1)", func(x T) T { return aboveOne(x).Log2() }, func(t *tape, x scalar) scalar {
		return t.scale(t.apply(opLog, t.aboveOne(x)), math.Log2E)
	}},
	{"Log1p(x²)", func(x T) T { return x.Square().Log1p() }, func(t *tape, x scalar) scalar { return t.apply(opLog, t.aboveOne(x)) }},
	{"Expm1(Sin)", func(x T) T { return x.Sin().Expm1() }, func(t *tape, x scalar) scalar { return t.shift(t.apply(opExp, t.apply(opSin, x)), -1) }},
	{"Sinh(Sin)", func(x T) T { return x.Sin().Sinh() }, func(t *tape, x scalar) scalar {
		power := t.apply(opExp, t.apply(opSin, x))
		return t.scale(t.sub(power, t.apply(opInverse, power)), 0.5)
	}},
	{"Atan", T.Atan, applying(opAtan)},
	{"Softplus", T.Softplus, func(t *tape, x scalar) scalar { return t.logSumExp([]scalar{x, t.constant(0)}) }},
	{"GELUTanh", T.GELUTanh, func(t *tape, x scalar) scalar {
		inner := t.mul(x, t.shift(t.scale(t.mul(x, x), 0.044715), 1))
		return t.mul(x, t.sigmoid(t.scale(inner, 2*math.Sqrt(2/math.Pi))))
	}},
	{"LeakyReLU", func(x T) T { return x.LeakyReLU(0.1) }, func(t *tape, x scalar) scalar {
		return t.where(t.less(t.constant(0), x), x, t.scale(x, 0.1))
	}},
	{"Clamp", func(x T) T { return x.Clamp(-0.5, 1) }, func(t *tape, x scalar) scalar {
		low, high := t.constant(-0.5), t.constant(1)
		return t.where(t.less(x, low), low, t.where(t.less(high, x), high, x))
	}},
	{"Floor", T.Floor, stepping(math.Floor)},
	{"Round", T.Round, stepping(math.RoundToEven)},
	{"Trunc", T.Trunc, stepping(math.Trunc)},
	{"through float16", float16.through, float16.round},
	{"through bfloat16", bfloat16.through, bfloat16.round},
}

func unary(g *generator, x int) {
	o := oneOf(g, unaries...)
	g.op(o.name, g.shapes[x], []int{x}, func(x tensors) T { return o.record(x[0]) }, func(t *tape, x []array) array {
		return x[0].mapped(func(e scalar) scalar { return o.interpret(t, e) })
	})
}

var binaries = []struct {
	name      string
	record    func(x, y T) T
	interpret func(t *tape, x, y scalar) scalar
}{
	{"Add", T.Add, (*tape).add},
	{"Sub", T.Sub, (*tape).sub},
	{"Mul", T.Mul, (*tape).mul},
	{"x / (y² + 1)", func(x, y T) T { return x.Div(aboveOne(y)) }, func(t *tape, x, y scalar) scalar { return t.div(x, t.aboveOne(y)) }},
	{"Maximum", T.Maximum, func(t *tape, x, y scalar) scalar { return t.greatest([]scalar{x, y}) }},
	{"Atan2(x, y² + 1)", func(x, y T) T { return x.Atan2(aboveOne(y)) }, func(t *tape, x, y scalar) scalar {
		return t.apply(opAtan, t.div(x, t.aboveOne(y)))
	}},
	{"Pow(x² + 1, Sin y)", func(x, y T) T { return aboveOne(x).Pow(y.Sin()) }, func(t *tape, x, y scalar) scalar {
		return t.apply(opExp, t.mul(t.apply(opLog, t.aboveOne(x)), t.apply(opSin, y)))
	}},
	{"Where(x < ½)", func(x, y T) T { return tensor.Where(x.Less(tensor.Scalar(0.5)), x, y) }, func(t *tape, x, y scalar) scalar {
		return t.where(t.less(x, t.constant(0.5)), x, y)
	}},
}

// partner returns a shape that broadcasts with another.
func (g *generator) partner(shape []int) []int {
	if g.IntN(2) == 0 {
		return shape
	}
	other := slices.Clone(shape[g.IntN(len(shape)+1):])
	for i, size := range other {
		if size == 1 {
			other[i] = g.size()
		} else if g.IntN(3) == 0 {
			other[i] = 1
		}
	}
	return other
}

func binary(g *generator, x int) {
	o, other := oneOf(g, binaries...), g.partner(g.shapes[x])
	shape := broadcast(g.shapes[x], other)
	if !g.fits(shape) {
		return
	}
	args := []int{x, g.operand(other)}
	if g.IntN(2) == 0 {
		slices.Reverse(args)
	}
	g.op(o.name, shape, args, func(x tensors) T { return o.record(x[0], x[1]) }, func(t *tape, x []array) array {
		return zip(x[0], x[1], func(a, b scalar) scalar { return o.interpret(t, a, b) })
	})
}
