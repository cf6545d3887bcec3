package programs

import (
	"fmt"
	"slices"

	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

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
	{"Prod(near 1)", 1, func(x T, axes ...int) T { return nearOne(x).ProdKeep(axes...) }, func(t *tape, terms []scalar) scalar {
		return fold(each(terms, t.nearOne), t.mul)
	}},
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

// alongAxis adds a softmax, a scan or the like, which keeps the shape.
func alongAxis(g *generator, x int) {
	axis, size, ok := g.axis(x, 1)
	if !ok {
		return
	}
	add := func(name string, record func(T, int) T, interpret func(*tape, array) array) {
		g.op(fmt.Sprint(name, " ", axis), g.shapes[x], []int{x}, func(x tensors) T { return record(x[0], axis) },
			func(t *tape, x []array) array { return interpret(t, x[0]) })
	}
	switch choice := g.IntN(6); {
	case choice < 2:
		add("Softmax", T.Softmax, func(t *tape, x array) array { return t.softmax(x, axis) })
	case choice == 2:
		add("LogSoftmax", T.LogSoftmax, func(t *tape, x array) array { return zip(x, x.reduced([]int{axis}, t.logSumExp), t.sub) })
	case choice == 3:
		add("less the mean", func(x T, axis int) T { return x.Sub(x.MeanKeep(axis)) }, func(t *tape, x array) array {
			return zip(x, x.reduced([]int{axis}, t.mean), t.sub)
		})
	case choice == 4:
		add("CumSum", T.CumSum, func(t *tape, x array) array { return x.scanned(axis, t.add) })
	case size <= 8:
		add("CumProd(Tanh)", func(x T, axis int) T { return x.Tanh().CumProd(axis) }, func(t *tape, x array) array {
			return x.mapped(func(e scalar) scalar { return t.apply(opTanh, e) }).scanned(axis, t.mul)
		})
	default:
		add("CumProd(near 1)", func(x T, axis int) T { return nearOne(x).CumProd(axis) }, func(t *tape, x array) array {
			return x.mapped(t.nearOne).scanned(axis, t.mul)
		})
	}
}

// nearOne gives factors of which thousands have a product that float32 can hold.
func nearOne(x T) T                     { return x.Sin().Scale(1.0 / 128).AddScalar(1) }
func (t *tape) nearOne(x scalar) scalar { return t.shift(t.scale(t.apply(opSin, x), 1.0/128), 1) }

// sorting adds an op that gives sorted elements or their places.
func sorting(g *generator, x int) {
	if g.IntN(4) == 0 && !g.largeLayer { // a long line, which a kernel takes in several passes
		x = g.shaped(x, []int{1 + g.IntN(2), 200 + g.IntN(2200)})
	}
	axis, size, ok := g.axis(x, 1)
	if !ok {
		return
	}
	first, n, descending, wantPlaces := 0, size, g.IntN(2) == 0, g.IntN(3) == 0
	name, record := "Sort", func(x T) (T, T) { return x.Sort(axis, descending) }
	switch g.IntN(5) {
	case 0, 1:
		n, descending = min(size, oneOf(g, g.size(), 1+g.IntN(size))), true
		name, record = "TopK", func(x T) (T, T) { return x.TopK(n, axis) }
	case 2:
		first, n, descending, wantPlaces = (size-1)/2, 1, false, false
		name, record = "Median", func(x T) (T, T) { return x.MedianKeep(axis), nil } //nolint:unparam // the type is Sort's
	case 3:
		n, wantPlaces = 1, true
		name, record = "ArgMin", func(x T) (T, T) { return nil, x.ArgMin(axis).Unsqueeze(axis) } //nolint:unparam // likewise
		if descending {
			name, record = "ArgMax", func(x T) (T, T) { return nil, x.ArgMax(axis).Unsqueeze(axis) } //nolint:unparam // likewise
		}
	}
	text := fmt.Sprintf("%s along %d, descending %t, places %t", name, axis, descending, wantPlaces)
	g.layer(text, with(g.shapes[x], axis, n), []int{x}, func(x tensors) T {
		values, places := record(x[0])
		if wantPlaces {
			return places.Cast(tensor.Float32).Scale(1.0 / 64)
		}
		return values
	}, func(t *tape, x []array) array {
		return x[0].lines(axis, n, func(line []scalar) []scalar {
			values, places := t.sorted(line, descending, first+n)
			if wantPlaces {
				return each(places, func(place scalar) scalar { return t.scale(place, 1.0/64) })
			}
			return values[first:]
		})
	})
}

// normalization adds a layer norm, an RMS norm or a group norm.
func normalization(g *generator, x int) {
	const epsilon = 1e-3
	shape := g.shapes[x]
	if len(shape) < 2 || count(shape) == 0 {
		return
	}
	axis, centred := len(shape)-1, true // of the weights
	name, run, record := "LayerNormalize", shape[axis], func(x tensors) T { return nn.LayerNormalize(x[0], x[1], x[2], epsilon) }
	switch g.IntN(3) {
	case 0:
		name, centred, record = "RMSNormalize", false, func(x tensors) T { return nn.RMSNormalize(x[0], x[1], epsilon) }
	case 1:
		groups := g.divisor(shape[1])
		name, axis, run = fmt.Sprint("GroupNormalize ", groups), 1, count(shape[1:])/groups
		record = func(x tensors) T { return nn.GroupNormalize(x[0], x[1], x[2], groups, epsilon) }
	}
	args := []int{x, g.operand([]int{shape[axis]})}
	if centred {
		args = append(args, g.operand([]int{shape[axis]}))
	}
	g.layer(name, shape, args, record, func(t *tape, x []array) array {
		runs := array{[]int{count(shape) / run, run}, x[0].elements}
		if centred {
			runs = zip(runs, runs.reduced([]int{1}, t.mean), t.sub)
		}
		scales := runs.reduced([]int{1}, func(terms []scalar) scalar {
			return t.rsqrt(t.shift(t.scale(t.dot(terms, terms), 1/float64(run)), epsilon))
		})
		normal := array{shape, zip(runs, scales, t.mul).elements}
		return tabulate(shape, func(at []int) scalar {
			y := t.mul(normal.at(at), x[1].elements[at[axis]])
			if centred {
				y = t.add(y, x[2].elements[at[axis]])
			}
			return y
		})
	})
}
