package programs

import (
	"fmt"
	"math"
	"slices"

	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

type T = *tensor.Tensor

// ops each add an op of a value, if its shape allows. The commoner stand twice.
var ops = []func(g *generator, x int){
	unary, unary, unary, binary, binary, binary, binary, reduction, reduction, alongAxis, alongAxis,
	product, product, product, attention,
	reshape, permute, permute, expand, slice, pad, concat, take, window, update,
}

// op adds a statement that needs neither the scope nor variables.
func (g *generator) op(text string, shape, args []int, record func(x tensors) T, interpret func(t *tape, x []array) array) {
	g.emit(shape, &statement{
		text: text, args: args,
		interpret: func(m *interpreter, x []array) array { return interpret(&m.tape, x) },
		record:    func(_ *tensor.Scope, _ *recorder, x tensors) T { return record(x) },
	})
}

func applying(o op) func(*tape, scalar) scalar {
	return func(t *tape, x scalar) scalar { return t.apply(o, x) }
}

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
	{"through float16", func(x T) T { return x.Cast(tensor.Float16).Cast(tensor.Float32) }, applying(opHalf)},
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
	if !fits(shape) {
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

var reductions = []struct {
	name      string
	least     int // terms
	record    func(T, ...int) T
	interpret func(*tape, []scalar) scalar
}{
	{"Sum", 0, T.SumKeep, (*tape).sum},
	{"Sum", 0, T.SumKeep, (*tape).sum},
	{"Mean", 1, T.MeanKeep, (*tape).mean},
	{"Max", 1, T.MaxKeep, (*tape).greatest},
	{"LogSumExp", 1, T.LogSumExpKeep, (*tape).logSumExp},
	{"Var", 2, T.VarKeep, func(t *tape, terms []scalar) scalar {
		mean := t.mean(terms)
		for i, x := range terms {
			terms[i] = t.sub(x, mean)
		}
		return t.scale(t.dot(terms, terms), 1/float64(len(terms)-1))
	}},
}

func reduction(g *generator, x int) {
	o, shape := oneOf(g, reductions...), slices.Clone(g.shapes[x])
	if len(shape) == 0 {
		return
	}
	axes := g.Perm(len(shape))[:1+g.IntN(len(shape))*g.IntN(2)]
	if count(pick(shape, axes)) < o.least {
		return
	}
	for _, axis := range axes {
		shape[axis] = 1
	}
	g.op(fmt.Sprint(o.name, axes), shape, []int{x}, func(x tensors) T { return o.record(x[0], axes...) }, func(t *tape, x []array) array {
		return x[0].reduced(axes, func(terms []scalar) scalar { return o.interpret(t, terms) })
	})
}

// axis returns an axis of x with at least some size, or false.
func (g *generator) axis(x, least int) (axis, size int, ok bool) {
	shape := g.shapes[x]
	if len(shape) == 0 {
		return 0, 0, false
	}
	axis = g.IntN(len(shape))
	return axis, shape[axis], shape[axis] >= least
}

func alongAxis(g *generator, x int) {
	axis, _, ok := g.axis(x, 1)
	if !ok {
		return
	}
	add := func(name string, record func(T, int) T, interpret func(*tape, array) array) {
		g.op(fmt.Sprint(name, " ", axis), g.shapes[x], []int{x}, func(x tensors) T { return record(x[0], axis) },
			func(t *tape, x []array) array { return interpret(t, x[0]) })
	}
	switch g.IntN(3) {
	case 0:
		add("Softmax", T.Softmax, func(t *tape, x array) array { return t.softmax(x, axis) })
	case 1:
		add("less the mean", func(x T, axis int) T { return x.Sub(x.MeanKeep(axis)) }, func(t *tape, x array) array {
			return zip(x, x.reduced([]int{axis}, t.mean), t.sub)
		})
	default:
		add("CumSum", T.CumSum, func(t *tape, x array) array {
			sums := array{x.shape, slices.Clone(x.elements)}
			stride := count(x.shape[axis+1:])
			for i := range sums.elements {
				if i/stride%x.shape[axis] > 0 {
					sums.elements[i] = t.add(sums.elements[i-stride], sums.elements[i])
				}
			}
			return sums
		})
	}
}

func product(g *generator, x int) {
	shape := g.shapes[x]
	n := len(shape) - 2
	if n < 0 {
		return
	}
	batch, size, right := g.partner(shape[:n]), g.size(), g.IntN(3) > 0
	other, matrix := []int{size, shape[n]}, []int{size, shape[n+1]}
	if right {
		other, matrix = []int{shape[n+1], size}, []int{shape[n], size}
	}
	result := broadcast(shape[:n], batch)
	result, other = append(result, matrix...), slices.Concat(batch, other)
	if !fits(other) || !fits(result) || count(result)*max(shape[n], shape[n+1]) > maxTerms {
		return
	}
	args := []int{x, g.operand(other)}
	if !right {
		slices.Reverse(args)
	}
	g.op("MatMul", result, args, func(x tensors) T { return x[0].MatMul(x[1]) }, func(t *tape, x []array) array { return t.matMul(x[0], x[1]) })
}

// attention takes x [heads, queries, width] as the queries, with one key head.
func attention(g *generator, x int) {
	shape, keys := g.shapes[x], g.size()
	if len(shape) != 3 || count(shape)*keys == 0 || count(shape)*keys > maxTerms/4 || !fits([]int{keys, shape[2]}) {
		return
	}
	args := []int{x, g.operand([]int{keys, shape[2]}), g.operand([]int{keys, shape[2]})}
	causal := keys == shape[1] || g.IntN(2) == 0
	g.op(fmt.Sprint("Attention, causal ", causal), shape, args, func(x tensors) T {
		var opts []nn.AttentionOption
		if causal {
			opts = append(opts, nn.Causal(), nn.QueryOffset(tensor.Scalar(0)))
		}
		return nn.Attention(x[0].Unsqueeze(0), x[1].Reshape(1, 1, keys, -1), x[2].Reshape(1, 1, keys, -1), opts...).Squeeze(0)
	}, func(t *tape, x []array) array {
		var weights []scalar
		return tabulate(shape, func(at []int) scalar {
			if at[2] == 0 {
				seen := keys
				if causal {
					seen = min(keys, at[1]+1)
				}
				weights = t.softmax(tabulate([]int{seen}, func(key []int) scalar {
					return t.scale(t.dot(x[0].line(at, 2), x[1].line([]int{key[0], 0}, 1)), 1/math.Sqrt(float64(shape[2])))
				}), 0).elements
			}
			return t.dot(weights, x[2].line(at, 0))
		})
	})
}
