package graph

import (
	"cmp"
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
)

// recognize replaces the definition of a composite op with one node, where the device has a kernel
// for it. That may change the bits, so like convolve it sees the nodes as one op recorded them.
func recognize(p *planner) error {
	has := p.opts.Target.Composite
	if has == nil || !p.has((*ir.Node).IsSeal) {
		return nil
	}
	p.rewrite(func(n *ir.Node) *ir.Node {
		if !n.IsSeal() || n.Len() == 0 {
			return n
		}
		for _, match := range []func(*ir.Node) *ir.Node{asCumProd, asLastPositions, asScatterLast} {
			if m := match(n); m != nil && has(m) {
				return m
			}
		}
		return cmp.Or(asFourier(n, has), n)
	})
	return nil
}

// binding pairs the nodes of a definition with those of a graph.
type binding map[*ir.Node]*ir.Node

// match reports whether n is computed as a definition is, in which a Param stands for any node of its type and shape.
func (b binding) match(definition, n *ir.Node) bool {
	if known := b[definition]; known != nil {
		return known == n
	}
	b[definition] = n
	return definition.DType == n.DType && definition.Shape.Equal(n.Shape) && (definition.Op == ir.Param ||
		definition.Op == n.Op && definition.Value == n.Value && definition.HasSettingsOf(n) && slices.EqualFunc(definition.In, n.In, b.match))
}

func asCumProd(n *ir.Node) *ir.Node {
	b, x := binding{}, ir.NewParam(n.DType, n.Shape)
	if n.In[0].Op != ir.Mul || n.Shape[n.Axis()] == 1 || !b.match(x.RunningProduct(n.Axis()), n) {
		return nil
	}
	return ir.New(ir.CumProd, n.DType, n.Shape, []*ir.Node{b[x]}, n.Axis())
}

func asLastPositions(n *ir.Node) *ir.Node {
	sum, axis := n.In[0], n.Axis()
	if sum.Op != ir.ScatterAdd || sum.In[1].Len() == 0 {
		return nil
	}
	b, index := binding{}, ir.NewParam(ir.Int32, sum.In[1].Shape)
	if !b.match(index.LastPositions(axis, n.Shape[axis]), n) {
		return nil
	}
	return ir.New(ir.ScatterLast, n.DType, n.Shape, []*ir.Node{n.Like(-1), b[index], ir.Coordinate(index.Shape, axis)}, axis)
}

// asScatterLast needs asLastPositions to have matched, which alone makes a ScatterLast that is an index.
func asScatterLast(n *ir.Node) *ir.Node {
	choice, axis := n.In[0], n.Axis()
	if choice.Op != ir.Where || choice.In[2].Op != ir.Gather {
		return nil
	}
	b, x, last, u := binding{}, ir.NewParam(n.DType, n.Shape), ir.NewParam(ir.Int32, n.Shape), ir.NewParam(n.DType, choice.In[2].In[0].Shape)
	if !b.match(x.Overwritten(axis, last, u), n) || b[last].Op != ir.ScatterLast || !b[last].In[1].Shape.Equal(u.Shape) || b[last].Axis() != axis {
		return nil
	}
	return ir.New(ir.ScatterLast, n.DType, n.Shape, []*ir.Node{b[x], b[last].In[1], b[u]}, axis)
}

// asFourier takes the definition's constants on trust, since those of an eager call are parameters.
func asFourier(n *ir.Node, has func(*ir.Node) bool) *ir.Node {
	if len(n.Shape) != 4 || n.Shape[1] == 1 || n.DType != ir.Float32 {
		return nil
	}
	circle := func(n, _ int, _ func(int64) int64) *ir.Node { return ir.NewParam(ir.Float32, ir.Shape{2, 1, n, 1}) }
	size := n.Shape[1]
	for _, t := range []ir.Transform{
		{Length: size}, {Length: size, Inverse: true}, {Length: size, Inverse: true, Real: true},
		{Length: 2*size - 2, Real: true}, {Length: 2*size - 1, Real: true},
	} {
		from, _ := t.Shapes(n.Shape[0], n.Shape[2])
		if b, x := (binding{}), ir.NewParam(ir.Float32, from); b.match(t.Define(x, circle), n) {
			return transformed(t, b[x], has)
		}
	}
	return nil
}

// transformed returns the transform of x by a kernel that the device has, or nil. A kernel takes signals that follow one another.
func transformed(t ir.Transform, x *ir.Node, has func(*ir.Node) bool) *ir.Node {
	outer, inner := x.Shape[0], x.Shape[2]
	from, _ := t.Shapes(outer*inner, 1)
	y := ir.NewFourier(t, swapSignals(x).Reshape(from...))
	if !has(y) {
		var whole *ir.Node
		y = t.ByComplex(y.In[0], func(z *ir.Node) *ir.Node {
			whole = ir.NewFourier(ir.Transform{Length: t.Length, Inverse: t.Inverse}, z)
			return whole
		})
		if !has(whole) {
			return nil
		}
	}
	return swapSignals(y.Reshape(outer, inner, y.Shape[1], y.Shape[3]))
}

// swapSignals swaps the middle axes of signals, as a reshape if it can, since that needs no copy.
func swapSignals(x *ir.Node) *ir.Node {
	y := x.Swap(1, 2)
	if min(x.Shape[1], x.Shape[2]) == 1 {
		return x.Reshape(y.Shape...)
	}
	return y
}

// fourierAxes returns those of a Fourier's kernel: its result's, and then the floats in each signal of its operand.
func fourierAxes(n *ir.Node) []axis {
	axes := rowAxes(n.Shape)
	for i := 1; i < len(axes); i++ {
		axes[i].role = kernel.Col
	}
	return append(axes, axis{kernel.K, []int{n.In[0].Shape[1:].Len()}})
}

// fourier is root for a Fourier, over the axes of fourierAxes.
func (b *builder) fourier(n *ir.Node, p position, store *kernel.Store) {
	last := len(n.Shape)
	from := b.linear(ir.Shape{p.shape[0], p.shape[last]}, []kernel.Affine{p.at[0], p.at[last]})
	b.Kind, b.Transform = kernel.Fourier, n.Transform()
	store.Value = b.op(ir.Fourier, n.DType, b.load(b.inMemory(n.In[0]), kernel.Access{Index: from}))
}
