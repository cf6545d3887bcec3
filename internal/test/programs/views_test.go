package programs

import (
	"fmt"
	"slices"

	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

// view adds an op that only moves elements about. An element that is none is zero.
func (g *generator) view(text string, shape, args []int, record func(x tensors) T, element func(x []array, at []int) scalar) int {
	return g.narrowable(text, shape, args, record, func(t *tape, x []array) array {
		return tabulate(shape, func(at []int) scalar {
			if e := element(x, at); e != none {
				return e
			}
			return t.constant(0)
		})
	})
}

func reshape(g *generator, x int) {
	n, shape := count(g.shapes[x]), []int(nil)
	for range g.IntN(4) {
		size := g.divisor(n)
		shape, n = append(shape, size), n/size
	}
	shape = slices.Insert(shape, g.IntN(len(shape)+1), n)
	g.op("Reshape", shape, []int{x}, func(x tensors) T { return x[0].Reshape(shape...) }, func(_ *tape, x []array) array {
		return array{shape, x[0].elements}
	})
}

func permute(g *generator, x int) { g.permuted(x, g.Perm(len(g.shapes[x]))) }

func (g *generator) permuted(x int, axes []int) int {
	return g.view(fmt.Sprint("Permute", axes), pick(g.shapes[x], axes), []int{x}, func(x tensors) T { return x[0].Permute(axes...) },
		func(x []array, at []int) scalar {
			from := make([]int, len(at))
			for i, axis := range axes {
				from[axis] = at[i]
			}
			return x[0].at(from)
		})
}

func expand(g *generator, x int) {
	shape := broadcast(g.shapes[x], slices.Concat([]int{g.size()}, g.shapes[x]))
	if i := slices.Index(shape, 1); i >= 0 {
		shape[i] = g.size()
	}
	g.view("BroadcastTo", shape, []int{x}, func(x tensors) T { return x[0].BroadcastTo(shape...) },
		func(x []array, at []int) scalar { return x[0].at(at) })
}

// along adds a view in which position i along an axis is x's from(i), or zero if it has none.
func (g *generator) along(text string, x, axis, size int, record func(T) T, from func(i int) int) int {
	return g.view(fmt.Sprint(text, " along ", axis), with(g.shapes[x], axis, size), []int{x}, func(x tensors) T { return record(x[0]) },
		func(x []array, at []int) scalar {
			if i := from(at[axis]); i >= 0 && i < x[0].shape[axis] {
				return x[0].at(with(at, axis, i))
			}
			return none
		})
}

// run returns a range within an axis, which is seldom empty.
func (g *generator) run(size int) (start, n int) {
	n = min(size, 1+g.IntN(size+1))
	if g.IntN(30) == 0 {
		n = 0
	}
	return g.IntN(size - n + 1), n
}

func slice(g *generator, x int) {
	axis, size, ok := g.axis(x, 0)
	if !ok {
		return
	}
	start, n := g.run(size)
	switch step := 1 + g.IntN(3); g.IntN(4) {
	case 0:
		g.along("Flip", x, axis, size, func(x T) T { return x.Flip(axis) }, func(i int) int { return size - 1 - i })
	case 1:
		g.along(fmt.Sprint("SliceAt ", start), x, axis, n, func(x T) T { return x.SliceAt(axis, computed(x, start), n) }, func(i int) int { return start + i })
	default:
		g.along(fmt.Sprint("SliceStep ", start, step), x, axis, (n+step-1)/step,
			func(x T) T { return x.SliceStep(axis, start, start+n, step) }, func(i int) int { return start + i*step })
	}
}

// computed returns an index that the planner cannot fold.
func computed(x T, index int) T {
	return x.StopGrad().Less(x.StopGrad()).Cast(tensor.Int32).Sum().AddScalar(float64(index))
}

// padModes has each way to pad, and the position in an axis of some size that a position outside it stands for.
var padModes = [...]struct {
	record func(x T, axis, before, after int) T
	source func(i, size int) int
}{
	nn.PadZeros: {T.Pad, func(i, _ int) int { return i }},
	nn.PadEdge:  {T.PadEdge, func(i, size int) int { return min(max(i, 0), size-1) }},
	nn.PadWrap:  {T.PadWrap, modulo},
	nn.PadReflect: {T.PadReflect, func(i, size int) int {
		period := max(2*size-2, 1)
		return min(modulo(i, period), modulo(-i, period))
	}},
}

func modulo(i, n int) int { return (i%n + n) % n }

func pad(g *generator, x int) {
	mode := g.IntN(len(padModes)) * g.IntN(2)
	if axis, size, ok := g.axis(x, min(mode, 1)); ok {
		before, after := g.IntN(oneOf(g, 4, 12)), g.IntN(oneOf(g, 4, 12))
		g.along(fmt.Sprint("Pad, mode ", mode, before), x, axis, before+size+after,
			func(x T) T { return padModes[mode].record(x, axis, before, after) }, func(i int) int { return padModes[mode].source(i-before, size) })
	}
}

func rearrange(g *generator, x int) {
	axis, size, ok := g.axis(x, 1)
	if !ok {
		return
	}
	switch shape, n := g.shapes[x], g.IntN(9)-4; {
	case g.IntN(2) == 0 && len(shape) > 1:
		g.view(fmt.Sprint("Tril ", n), shape, []int{x}, func(x tensors) T { return x[0].Tril(n) }, func(x []array, at []int) scalar {
			if at[len(at)-1]-at[len(at)-2] > n {
				return none
			}
			return x[0].at(at)
		})
	case n > 0 && g.IntN(2) == 0:
		g.along("Tile", x, axis, n*size, func(x T) T { return x.Tile(axis, n) }, func(i int) int { return i % size })
	default:
		g.along(fmt.Sprint("Roll ", n), x, axis, size, func(x T) T { return x.Roll(axis, n) }, func(i int) int { return modulo(i-n, size) })
	}
}

func take(g *generator, x int) {
	if axis, size, ok := g.axis(x, 1); ok {
		indices := make([]int, g.size())
		for i := range indices {
			indices[i] = g.IntN(size)
		}
		g.along(fmt.Sprint("Take", indices), x, axis, len(indices), func(x T) T { return x.Take(axis, tensor.From(indices)) }, func(i int) int { return indices[i] })
	}
}

func window(g *generator, x int) {
	if axis, size, ok := g.axis(x, 1); ok {
		span, step := 1+g.IntN(min(size, 5)), 1+g.IntN(3)
		shape := append(with(g.shapes[x], axis, (size-span)/step+1), span)
		g.view(fmt.Sprint("Unfold ", axis, step), shape, []int{x}, func(x tensors) T { return x[0].Unfold(axis, span, step) },
			func(x []array, at []int) scalar {
				last := len(at) - 1
				return x[0].at(with(at[:last], axis, at[axis]*step+at[last]))
			})
	}
}

func concat(g *generator, x int) {
	axis, size, ok := g.axis(x, 0)
	more := oneOf(g, size, g.size())
	if !ok || !g.fits(with(g.shapes[x], axis, size+more)) {
		return
	}
	args := []int{x, g.operand(with(g.shapes[x], axis, more))}
	g.view(fmt.Sprint("Concat ", axis), with(g.shapes[x], axis, size+more), args, func(x tensors) T { return tensor.Concat(axis, x...) },
		func(x []array, at []int) scalar {
			if at[axis] < size {
				return x[0].at(at)
			}
			return x[1].at(with(at, axis, at[axis]-size))
		})
}

func update(g *generator, x int) {
	axis, size, ok := g.axis(x, 0)
	if !ok {
		return
	}
	start, n := g.run(size)
	args := []int{x, g.operand(with(g.shapes[x], axis, n))}
	g.view(fmt.Sprint("UpdateSlice ", axis, start), g.shapes[x], args, func(x tensors) T { return x[0].UpdateSlice(axis, computed(x[1], start), x[1]) },
		func(x []array, at []int) scalar {
			if i := at[axis] - start; i >= 0 && i < n {
				return x[1].at(with(at, axis, i))
			}
			return x[0].at(at)
		})
}
