package programs

import (
	"fmt"
	"slices"
)

// A layer is an op that has kernels of its own, which only some shapes reach. So it may draw its shapes
// and not take its operand's, and its result is never dead code.

// layer adds one, and often its gradients.
func (g *generator) layer(text string, shape, args []int, record func(x tensors) T, interpret func(t *tape, x []array) array) {
	g.examine(g.narrowable(text, shape, args, record, interpret), args)
}

// examine makes a layer's result one of the program's, and half the time its gradients by its operands too.
func (g *generator) examine(result int, args []int) {
	if result < 0 {
		return
	}
	g.wanted = append(g.wanted, result)
	var by []int
	for _, v := range pick(args, g.Perm(len(args))) {
		if (g.grads == 0 || slices.Contains(g.inputs, v)) && !slices.Contains(by, v) && g.elements(by)+count(g.shapes[v]) <= g.maxElements {
			by = append(by, v)
		}
	}
	if len(by) > 0 && g.grads < g.maxGradients && g.IntN(2) == 0 {
		g.wanted = append(g.wanted, g.gradientBy(result, by...))
	}
}

// elements returns how many some values have in all.
func (g *generator) elements(values []int) (n int) {
	for _, v := range values {
		n += count(g.shapes[v])
	}
	return n
}

// sized returns sizes for a layer, from a draw that also gives its number of products, or false if it will not do.
// Those are few, since the interpreter is slow, unless the layer is to be large.
func sized[S any](g *generator, draw func() (sizes S, terms int, ok bool)) (best S) {
	most, candidates, greatest := maxTerms/5, 1+g.IntN(2), -1
	if g.largeLayer {
		most, candidates = largeTerms, 60
	}
	for candidates > 0 {
		if sizes, terms, ok := draw(); ok && terms <= most {
			if candidates--; terms > greatest {
				best, greatest = sizes, terms
			}
		}
	}
	return best
}

// large adds an op that is large enough for a GPU's tiled and split kernels.
func (g *generator) large() {
	g.largeLayer = true
	defer func() { g.largeLayer = false }()
	if g.IntN(4) > 0 {
		oneOf(g, gemm, gemm, gemm, quantized, quantized, quantized, convolution, convolution, attention, attention, pooling, fourier)(g, g.value())
		return
	}
	rows := oneOf(g, 1, 1, 2, 3, 33, 64)
	x := g.input([]int{rows, 1 + g.IntN(g.maxElements/rows)})
	x = g.permuted(x, g.Perm(2))
	oneOf(g, reduction, alongAxis, normalization, sorting, scatter, scatter, integers)(g, x)
	g.wanted = append(g.wanted, g.visible[len(g.visible)-1])
}

// length is as size, but never 0.
func (g *generator) length() int { return max(g.size(), 1) }

// batch returns a few, and seldom 0.
func (g *generator) batch() int { return min(g.IntN(50), oneOf(g, 1, 1, 2, 3)) }

// shaped returns a value of some shape that fits. It is often made from x, or is a view.
func (g *generator) shaped(x int, shape []int) int {
	have, want := count(g.shapes[x]), count(shape)
	switch choice := g.IntN(4); {
	case choice == 0 && have > 0 && want > 0:
		return g.op("Tile, Slice and Reshape", shape, []int{x}, func(x tensors) T {
			return x[0].Reshape(have).Tile(0, (want+have-1)/have).Slice(0, 0, want).Reshape(shape...)
		}, func(_ *tape, x []array) array {
			return array{shape, slices.Repeat(x[0].elements, (want+have-1)/have)[:want]}
		})
	case choice == 1:
		axes := g.Perm(len(shape))
		stored := make([]int, len(shape))
		for i, axis := range axes {
			stored[axis] = shape[i]
		}
		return g.permuted(g.operand(stored), axes)
	case choice == 2 && g.IntN(2) == 0:
		axis, start := g.IntN(len(shape)), 1+g.IntN(3)
		if larger := with(shape, axis, start+shape[axis]); g.fits(larger) {
			return g.along(fmt.Sprint("Slice ", start), g.operand(larger), axis, shape[axis],
				func(x T) T { return x.Slice(axis, start, larger[axis]) }, func(i int) int { return start + i })
		}
	}
	return g.operand(shape)
}
