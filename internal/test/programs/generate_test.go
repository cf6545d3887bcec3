package programs

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/tensor"
)

// These bound the elements of a value and the products of an op, to keep the interpreter quick.
const (
	maxElements, largeElements = 5000, 40_000
	maxTerms, largeTerms       = 150_000, 700_000
)

// generator writes a program.
type generator struct {
	*rand.Rand
	*program
	current *[]*statement
	visible []int // the values that a statement here may use
	depth   int   // of nested bodies
	grads   int
	derived []int // values that are computed from a gradient
	wanted  []int // values that must not be dead code

	maxElements  int
	maxGradients int  // each may differentiate the ones before
	largeLayer   bool // one is being added
}

// generate returns a program whose outermost body has about so many statements at most.
// It starts with a large op if that is asked for, and now and then if not.
func generate(seed uint64, most int, large bool) *program {
	p := &program{seed: seed}
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 0)), program: p, current: &p.body, maxElements: maxElements, maxGradients: 3}
	g.visible = []int{g.input(g.shape(g.IntN(4)))}
	if g.IntN(100) == 0 || large {
		g.maxElements = largeElements
		g.large()
		most, g.maxGradients = min(most, 2), g.grads // a gradient of its gradient would take gigabytes of tape
	}
	g.statements(most - g.IntN(most*3/4+1))
	if g.IntN(3) > 0 {
		g.gradient()
	}
	p.results = []int{g.visible[len(g.visible)-1]}
	for range g.IntN(3) {
		p.results = append(p.results, g.value())
	}
	for _, v := range g.visible {
		if slices.Contains(g.wanted, v) && !slices.Contains(p.results, v) {
			p.results = append(p.results, v)
		}
	}
	return p
}

func oneOf[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }

// size is usually small; otherwise 0, a prime, or at the edge of a tile.
func (g *generator) size() int {
	switch n := g.IntN(100); {
	case n < 2:
		return 0
	case n < 65:
		return oneOf(g, 1, 2, 3, 4, 5, 7, 8)
	}
	return oneOf(g, 9, 13, 15, 16, 17, 31, 32, 33, 63, 64, 65, 67, 127, 128, 129, 257)
}

// divisor returns one of n's, up to 16.
func (g *generator) divisor(n int) int {
	size := 1 + g.IntN(16)
	for n%size != 0 {
		size--
	}
	return size
}

// ints returns an array of numbers below n.
func (g *generator) ints(n int, shape ...int) arrayOf[int] {
	return tabulate(shape, func([]int) int { return g.IntN(n) })
}

func (g *generator) shape(rank int) []int {
	for {
		shape := make([]int, rank)
		for i := range shape {
			shape[i] = g.size()
		}
		if g.fits(shape) {
			return shape
		}
	}
}

// fits also bounds what an empty shape becomes when its empty axes are reduced.
func (g *generator) fits(shapes ...[]int) bool {
	return !slices.ContainsFunc(shapes, func(shape []int) bool {
		return len(shape) > 5 || count(each(shape, func(size int) int { return max(size, 1) })) > g.maxElements
	})
}

// value returns one that is visible, and likely a recent one.
func (g *generator) value() int {
	back := 0
	for back < len(g.visible)-1 && g.IntN(3) == 0 {
		back++
	}
	if g.IntN(6) == 0 {
		back = g.IntN(len(g.visible))
	}
	return g.visible[len(g.visible)-1-back]
}

func (g *generator) newValue(shape []int) int {
	g.shapes = append(g.shapes, shape)
	return len(g.shapes) - 1
}

func (g *generator) input(shape []int) int {
	v := g.newValue(shape)
	g.inputs = append(g.inputs, v)
	return v
}

// emit adds a statement, unless its result would be too large, and returns that result.
func (g *generator) emit(shape []int, s *statement) int {
	if !g.fits(shape) {
		return -1
	}
	if s.result = g.newValue(shape); g.anyDerived(s.args) {
		g.derived = append(g.derived, s.result)
	}
	*g.current, g.visible = append(*g.current, s), append(g.visible, s.result)
	return s.result
}

// operand returns a value of a shape: an earlier one, an input, a variable or a draw.
func (g *generator) operand(shape []int) int {
	for _, i := range g.Perm(len(g.visible)) {
		if v := g.visible[i]; slices.Equal(g.shapes[v], shape) && g.IntN(3) > 0 {
			return v
		}
	}
	switch g.IntN(5) {
	case 0, 1:
		return g.get(g.variable(shape))
	case 2:
		seed := g.seed
		return g.emit(shape, &statement{
			text:      "Uniform",
			interpret: func(m *interpreter, _ []array) array { return m.uniform(seed, shape) },
			record:    func(s *tensor.Scope, _ *recorder, _ tensors) *tensor.Tensor { return s.Uniform(shape...) },
		})
	}
	return g.input(shape)
}

func (g *generator) variable(shape []int) int {
	if i := slices.IndexFunc(g.variables, func(s []int) bool { return slices.Equal(s, shape) }); i >= 0 && g.IntN(4) > 0 {
		return i
	}
	g.variables = append(g.variables, shape)
	return len(g.variables) - 1
}

func (g *generator) get(i int) int {
	return g.emit(g.variables[i], &statement{
		text:      fmt.Sprint("Get ", i),
		interpret: func(m *interpreter, _ []array) array { return m.variables[i][len(m.variables[i])-1] },
		record:    func(s *tensor.Scope, r *recorder, _ tensors) *tensor.Tensor { return r.variables[i].Get(s).Scale(1) },
	})
}

func (g *generator) set(x int) {
	i := g.variable(g.shapes[x])
	*g.current = append(*g.current, &statement{
		text: fmt.Sprint("Set ", i), args: []int{x}, result: -1,
		interpret: func(m *interpreter, x []array) array {
			m.variables[i] = append(m.variables[i], x[0].mapped(m.stop))
			return array{}
		},
		record: func(s *tensor.Scope, r *recorder, x tensors) *tensor.Tensor {
			r.variables[i].Set(s, x[0])
			return nil
		},
	})
}

func (g *generator) statements(n int) {
	for want := len(*g.current) + n; len(*g.current) < want; {
		switch choice := g.IntN(100); {
		case choice < 14 && g.depth < 3:
			g.nest(choice < 7)
		case choice < 19:
			g.set(g.value())
		case choice < 22 && len(g.variables) > 0:
			g.get(g.IntN(len(g.variables)))
		case choice < 28:
			g.gradient()
		default:
			oneOf(g, ops...)(g, g.value())
		}
	}
}

// nest adds a compiled block, or else a checkpoint.
func (g *generator) nest(block bool) {
	s := &statement{text: "checkpoint", result: -1, keepMatMuls: g.IntN(4) == 0}
	outer, before, first := g.current, len(g.visible), len(g.shapes)
	g.current = &s.body
	g.depth++
	if block {
		s.mode = oneOf(g, engine.Eager, engine.Compiled, engine.Captured, engine.Captured)
		s.text = fmt.Sprint("block, ", s.mode)
	}
	g.statements(1 + g.IntN(4))
	g.depth--
	for i, v := range g.visible[before:] {
		if before+i == len(g.visible)-1 || g.IntN(3) == 0 || slices.Contains(g.wanted, v) {
			s.exports = append(s.exports, v)
		}
	}
	for _, inner := range s.body {
		for _, v := range inner.args {
			if (v < first || slices.Contains(g.inputs, v)) && !slices.Contains(s.args, v) {
				s.args = append(s.args, v)
			}
		}
	}
	g.current, g.visible = outer, append(g.visible[:before], s.exports...)
	*outer = append(*outer, s)
}
