package programs

import (
	"fmt"
	"slices"

	"github.com/reprise/reprise/tensor"
)

// gradient differentiates a value, by an earlier one or a variable.
func (g *generator) gradient() {
	switch x := g.value(); {
	case g.grads >= g.maxGradients:
	case len(g.variables) > 0 && g.IntN(2) == 0:
		g.gradientByVariable(x, g.IntN(len(g.variables)))
	case g.grads > 0:
		// How a gradient depends on the values along the way is up to its formula.
		g.gradientBy(x, oneOf(g, g.inputs...))
	default:
		g.gradientBy(x, g.visible[g.IntN(1+slices.Index(g.visible, x))])
	}
}

// gradientBy differentiates a weighted sum of x by some values. The gradients by several are flattened and joined.
func (g *generator) gradientBy(x int, by ...int) int {
	shape := g.shapes[by[0]]
	if len(by) > 1 {
		shape = []int{g.elements(by)}
	}
	return g.emitGradient(shape, &statement{
		text: "Grad", args: append([]int{x, g.operand(g.shapes[x])}, by...),
		interpret: func(m *interpreter, x []array) array {
			of, result := m.weightedGradient(x[0], x[1]), array{shape: shape}
			for _, by := range x[2:] {
				result.elements = append(result.elements, each(by.elements, of)...)
			}
			return result
		},
		record: func(_ *tensor.Scope, _ *recorder, x tensors) T {
			grads := tensor.Grad(x[0].Mul(x[1]).Sum(), x[2:]...)
			if len(grads) == 1 {
				return orZeros(grads[0], shape)
			}
			for i, by := range x[2:] {
				grads[i] = orZeros(grads[i], by.Shape()).Reshape(by.Len())
			}
			return tensor.Concat(0, grads...)
		},
	})
}

func (g *generator) gradientByVariable(x, i int) {
	shape := g.variables[i]
	g.emitGradient(shape, &statement{
		text: fmt.Sprint("Grad by variable ", i), args: []int{x, g.operand(g.shapes[x])},
		interpret: func(m *interpreter, x []array) array {
			of := m.weightedGradient(x[0], x[1])
			return tabulate(shape, func(at []int) scalar {
				return m.sum(each(m.variables[i], func(value array) scalar { return of(value.at(at)) }))
			})
		},
		record: func(s *tensor.Scope, r *recorder, x tensors) T {
			return orZeros(s.Grad(x[0].Mul(x[1]).Sum(), r.variables[i])[0], shape)
		},
	})
}

func (g *generator) emitGradient(shape []int, s *statement) int {
	g.grads++
	g.secondOrder = g.secondOrder || g.anyDerived(s.args)
	g.derived = append(g.derived, g.emit(shape, s))
	return s.result
}

func (g *generator) anyDerived(values []int) bool {
	return slices.ContainsFunc(values, func(v int) bool { return slices.Contains(g.derived, v) })
}

// weightedGradient returns the gradient of x · weights, as a function of what it is by.
func (m *interpreter) weightedGradient(x, weights array) func(by scalar) scalar {
	grads := m.gradient(m.dot(x.elements, weights.elements), m.entered)
	return func(by scalar) scalar {
		if grads[by] == none {
			return m.constant(0)
		}
		return grads[by]
	}
}

func orZeros(grad T, shape []int) T {
	if grad == nil {
		grad = tensor.Zeros(shape...)
	}
	return grad.Scale(1)
}
