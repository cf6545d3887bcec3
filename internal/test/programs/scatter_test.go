package programs

import (
	"fmt"
	"slices"

	"github.com/reprise/reprise/tensor"
)

// hidden returns integers that the planner cannot fold, since they seem to depend on x.
func hidden(x T, a arrayOf[int]) T {
	return tensor.From(a.elements).Reshape(a.shape...).Add(computed(x, 0))
}

// scatter adds a Gather, or an op that writes where one reads.
func scatter(g *generator, x int) {
	axis, size, ok := g.axis(x, 1)
	if !ok {
		return
	}
	shape := g.shapes[x]
	many := g.IntN(1 + g.maxElements/max(count(with(shape, axis, 1)), 1))
	part := with(shape, axis, oneOf(g, g.size(), g.size(), many))
	if g.largeLayer {
		part[axis] = many
	}
	if !g.fits(part) {
		return
	}
	own := slices.Clone(part) // the indices' shape
	for i := range own {
		if i != axis && g.IntN(3) == 0 {
			own[i] = 1
		}
	}
	indices := g.ints(size, own...)
	target := func(at []int) []int { return with(at, axis, indices.at(at)) }

	name, record, write := "Scatter", T.Scatter, func(_ *tape, _, update scalar) scalar { return update }
	switch g.IntN(4) {
	case 0:
		g.examine(g.view(fmt.Sprint("Gather ", axis, own), part, []int{x}, func(x tensors) T { return x[0].Gather(axis, hidden(x[0], indices)) },
			func(x []array, at []int) scalar { return x[0].at(target(at)) }), []int{x})
		return
	case 1:
		name, record, write = "ScatterAdd", T.ScatterAdd, (*tape).add
	case 2:
		part[axis] = min(part[axis], size)
		indices = arrayOf[int]{with(slices.Repeat([]int{1}, len(part)), axis, part[axis]), g.Perm(size)[:part[axis]]}
		name, record = "Put", func(x T, axis int, indices, u T) T { return x.Put(axis, indices.Reshape(indices.Len()), u) }
	}
	g.layer(fmt.Sprint(name, " ", axis, indices.shape), shape, []int{x, g.operand(part)},
		func(x tensors) T { return record(x[0], axis, hidden(x[1], indices), x[1]) },
		func(t *tape, x []array) array {
			result := array{shape, slices.Clone(x[0].elements)}
			for i, place := range tabulate(part, func(at []int) int { return result.index(target(at)) }).elements {
				result.elements[place] = write(t, result.elements[place], x[1].elements[i])
			}
			return result
		})
}
