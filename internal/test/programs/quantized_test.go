package programs

import (
	"fmt"
	"math"
	"slices"

	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

// activations is what a quantised layer may do to its input.
type activations string

const (
	unrounded    activations = "float32"
	rounded      activations = "rounded"
	maybeRounded activations = "as the device likes"
	finelyKept   activations = "fine"
)

// quantizedLayer is a use of one of the program's matrices.
type quantizedLayer struct {
	matrix
	index       int
	activations activations
}

// quantized adds an op on quantised weights.
func quantized(g *generator, x int) {
	f, use := oneOf(g, formats...), g.IntN(8)
	sizes := sized(g, func() ([]int, int, bool) {
		rows, out := oneOf(g, 1, g.length(), g.length(), 17+g.IntN(24)), g.length()
		in := f.weights * oneOf(g, 1, 1, 2, 3, 1+g.IntN(2400/f.weights), 2048/f.weights)
		return []int{rows, in, out}, rows * in * out, g.fits([]int{rows, in}, []int{rows, out})
	})
	rows, in, out := sizes[0], sizes[1], sizes[2]
	experts := 1
	if use == 0 {
		experts = 2 + g.IntN(3)
	}
	l := quantizedLayer{g.matrix(f, experts*out, in), len(g.matrices), oneOf(g, unrounded, unrounded, rounded, rounded, maybeRounded, finelyKept)}
	g.matrices = append(g.matrices, l.matrix)
	switch use {
	case 0:
		l.mixture(g, g.shaped(x, []int{rows, in}), experts)
	case 1:
		ids := g.ints(out, rows)
		l.add(g, fmt.Sprint("Embedding ", ids.elements), []int{rows, in}, []int{x}, func(s *tensor.Scope, q *nn.Quantized, x tensors) T {
			return (&nn.Embedding{Quantized: q}).Forward(s, hidden(x[0], ids))
		}, func(_ *tape, w array, _ []array) array {
			return tabulate([]int{rows, in}, func(at []int) scalar { return w.part(ids.elements[at[0]])[at[1]] })
		})
	case 2: // a sum down the columns, which crosses the blocks
		l.add(g, "MatMul", []int{rows, in}, []int{g.shaped(x, []int{rows, out})},
			func(s *tensor.Scope, q *nn.Quantized, x tensors) T { return x[0].MatMul(q.Get(s)) },
			func(t *tape, w array, x []array) array { return t.matMul(x[0], w) })
	default:
		l.add(g, "Linear", []int{rows, out}, []int{g.shaped(x, []int{rows, in})}, func(s *tensor.Scope, q *nn.Quantized, x tensors) T {
			return (&nn.Linear{Quantized: q}).Forward(s, x[0])
		}, func(t *tape, w array, x []array) array {
			return x[0].lines(1, out, func(row []scalar) []scalar { return l.project(t, row, w.elements) })
		})
	}
}

func (l quantizedLayer) add(g *generator, text string, shape, args []int,
	record func(*tensor.Scope, *nn.Quantized, tensors) T, interpret func(t *tape, weights array, x []array) array,
) {
	g.examine(g.emit(shape, &statement{
		text: fmt.Sprintf("%s, %s [%d %d], activations %s", text, l.name, l.rows, l.columns, l.activations), args: args,
		interpret: func(m *interpreter, x []array) array { return interpret(&m.tape, l.interpret(&m.tape), x) },
		record: func(s *tensor.Scope, r *recorder, x tensors) T {
			q := *r.matrices[l.index]
			q.Float32Activations, q.RoundActivations, q.FineActivations = l.activations == unrounded, l.activations == rounded, l.activations == finelyKept
			return record(s, &q, x)
		},
	}), args)
}

// mixture adds a mixture of experts. Its scores are an input, so that the choice of experts is not in doubt.
func (l quantizedLayer) mixture(g *generator, x, experts int) {
	tokens, out, k := g.shapes[x][0], l.rows/experts, 1+g.IntN(2)
	args := []int{x, g.input([]int{tokens, experts})}
	l.add(g, fmt.Sprint("Route to ", k), []int{tokens, out}, args, func(s *tensor.Scope, q *nn.Quantized, x tensors) T {
		routing, weights := nn.Route(x[1], k)
		return routing.Combine(routing.Linear(s, &nn.Linear{Quantized: q}, routing.Dispatch(x[0])), weights)
	}, func(t *tape, w array, x []array) array {
		w.shape = []int{experts, out * l.columns}
		results := tabulate([]int{tokens}, func(token []int) []scalar {
			scores, chosen := t.sorted(x[1].part(token...), true, k)
			outputs := each(chosen, func(expert scalar) []scalar {
				return l.project(t, x[0].part(token...), w.part(int(t.entries[expert].value)))
			})
			return tabulate([]int{out}, func(i []int) scalar {
				return t.dot(scores, each(outputs, func(y []scalar) scalar { return y[i[0]] }))
			}).elements
		})
		return array{[]int{tokens, out}, slices.Concat(results.elements...)}
	})
}

// project multiplies a row by each row of some weights.
func (l quantizedLayer) project(t *tape, row, weights []scalar) (results []scalar) {
	var bytes []scalar
	for block := range slices.Chunk(row, 32) {
		bytes = append(bytes, t.roundedBlock(block)...)
	}
	switch l.activations {
	case rounded:
		row = bytes
	case finelyKept: // a second byte holds what the first lost
		row = slices.Clone(row)
		for block := range slices.Chunk(row, 32) {
			peak := t.entries[t.peak(block)].value
			for i, x := range block {
				block[i] = t.moved(x, t.entries[x].value, t.entries[x].error+peak/(250*250)/2)
			}
		}
	}
	for w := range slices.Chunk(weights, len(row)) {
		y := t.dot(row, w)
		if l.activations == maybeRounded {
			a, b := t.entries[y], t.entries[t.dot(bytes, w)]
			y = t.moved(y, (a.value+b.value)/2, max(a.error, b.error)+math.Abs(a.value-b.value)/margin)
		}
		results = append(results, y)
	}
	return results
}

// peak returns the greatest magnitude, with no gradient.
func (t *tape) peak(terms []scalar) scalar {
	var value, err float64
	for _, x := range terms {
		value, err = max(value, math.Abs(t.entries[x].value)), max(err, t.entries[x].error)
	}
	return t.leaf(value, err)
}

// roundedBlock rounds each element to a multiple of a scale, which is the bfloat16 nearest to the
// greatest magnitude over 127. Gradients pass as if nothing were rounded.
func (t *tape) roundedBlock(block []scalar) []scalar {
	scale := t.entries[bfloat16.round(t, t.scale(t.peak(block), 1.0/127))]
	return each(block, func(x scalar) scalar {
		e := t.entries[x]
		if scale.error > 0 || scale.value < 1e-25 {
			return t.moved(x, e.value, e.error+min(scale.value+scale.error, 1e30)/2)
		}
		field := t.entries[t.step(math.RoundToEven, t.scale(x, 1/scale.value))]
		return t.moved(x, field.value*scale.value, field.error*scale.value)
	})
}
