package conformance

import (
	"slices"

	"github.com/reprise/reprise/graph/ir"
)

// Random returns a case of random ops, with writes. Its values are small whole
// numbers, so that every result is exact.
func Random(seed uint64) *Case {
	g := &generator{Case: NewCase(seed)}
	g.pool = []*ir.Node{g.fresh(g.shape())}
	for range 4 + g.rng.IntN(14) {
		if n := g.step(g.pick()); n.Len() <= 4096 && len(n.Shape) <= 5 {
			g.pool = append(g.pool, n)
		}
	}
	g.Want(g.pool[len(g.pool)-1], g.pick())
	for _, p := range g.Params {
		if p.DType == f32 && g.rng.IntN(2) == 0 {
			g.Write(p, g.like(p.Shape))
		}
	}
	return g.Case
}

type generator struct {
	*Case
	pool []*ir.Node // Float32, from −bound to bound
}

const bound = 20

func (g *generator) size() int { return []int{1, 2, 2, 3, 4, 4, 5, 6, 8, 12, 17}[g.rng.IntN(11)] }

func (g *generator) shape() ir.Shape {
	shape := make(ir.Shape, 1+g.rng.IntN(3))
	for i := range shape {
		shape[i] = g.size()
	}
	return shape
}

func (g *generator) fresh(shape ir.Shape) *ir.Node { return g.Whole(f32, -3, 3, shape...) }

// pick returns a node, most often a recent one.
func (g *generator) pick() *ir.Node {
	return g.pool[max(g.rng.IntN(len(g.pool)), g.rng.IntN(len(g.pool)))]
}

// like returns a node of a shape: one that exists if it can, else a new input.
func (g *generator) like(shape ir.Shape) *ir.Node {
	for range 6 {
		n := g.pick()
		switch {
		case n.Len() == shape.Len():
			return n.Reshape(shape...)
		case slices.EqualFunc(n.Shape, shape, func(from, to int) bool { return from == to || from == 1 }):
			return n.Broadcast(shape)
		}
	}
	return g.fresh(shape)
}

func bounded(n *ir.Node) *ir.Node {
	return apply(ir.Min, apply(ir.Max, n, n.Like(-bound)), n.Like(bound))
}

// step returns a random op of x.
func (g *generator) step(x *ir.Node) *ir.Node {
	axis := g.rng.IntN(len(x.Shape))
	size := x.Shape[axis]
	if size == 0 {
		return x.Pad(axis, 1, 1)
	}
	part := 1 + g.rng.IntN(size)
	switch g.rng.IntN(20) {
	case 0, 1, 2:
		return bounded(apply([]ir.Op{ir.Add, ir.Sub, ir.Mul}[g.rng.IntN(3)], x, g.like(x.Shape)))
	case 3:
		return apply(ir.Where, apply(ir.Less, x, g.like(x.Shape)), g.like(x.Shape), ir.Coordinate(x.Shape, axis).Cast(f32))
	case 4:
		dt := []ir.DType{ir.Int32, ir.Int64, ir.Uint8, ir.Bool, ir.BFloat16, ir.Int8, ir.Int16, ir.Uint16, ir.Uint32, ir.Uint64}[g.rng.IntN(10)]
		return x.Cast(dt).Pad(axis, 0, g.rng.IntN(2)).Recall(1).Cast(f32)
	case 5:
		if x = x.Permute(g.rng.Perm(len(x.Shape))...); size%3 == 0 {
			return x.Mark(ir.Fence)
		}
		return x
	case 6:
		return x.Reshape(g.factors(x.Len())...)
	case 7:
		if step := 1 + g.rng.IntN(2); g.rng.IntN(2) == 0 {
			return x.Slice(axis, size-part, step, g.rng.IntN((part+step-1)/step+1))
		}
		return x.Slice(axis, part-1, -1, part)
	case 8:
		return x.Pad(axis, g.rng.IntN(3), g.rng.IntN(3))
	case 9:
		return x.Window(axis, min(part, 3), 1+g.rng.IntN(2), 1)
	case 10:
		return x.Concat(axis, g.like(x.Shape.With(axis, g.size())))
	case 11:
		axes := g.rng.Perm(len(x.Shape))[:axis+1]
		return bounded(x.Reduce(ir.ReduceSum, slices.Sorted(slices.Values(axes))...))
	case 12, 13:
		op := []ir.Op{ir.ReduceSum, ir.ReduceMax}[g.rng.IntN(2)]
		if last := len(x.Shape) - 1; x.Shape[last] > 0 && g.rng.IntN(3) > 0 {
			axis = last
		}
		return bounded(apply(ir.Sub, x, x.Reduce(op, axis).Broadcast(x.Shape)))
	case 14, 15:
		if len(x.Shape) == 1 {
			x = x.Reshape(1, size)
		}
		last := len(x.Shape) - 1
		return bounded(x.MatMul(g.like(x.Shape.With(last-1, x.Shape[last]).With(last, g.size()))))
	case 16:
		if g.rng.IntN(2) == 0 {
			return bounded(x.CumSum(axis))
		}
		return x.Gather(axis, x.ArgSort(axis, true))
	case 17:
		index := g.like(x.Shape.With(axis, g.size())).Cast(i32)
		if g.rng.IntN(2) == 0 {
			return x.Gather(axis, index)
		}
		return bounded(x.ScatterAdd(axis, index, g.like(index.Shape)))
	}
	start := g.Whole(i32, 0, size-part+g.rng.IntN(8)/7).Check(size-part+1, nil)
	g.Want(start) // an index that nothing uses is not checked
	if g.rng.IntN(3) == 0 {
		return x.SliceAt(axis, start, part)
	}
	return x.UpdateSlice(axis, start, g.like(x.Shape.With(axis, part)))
}

// factors returns a random shape of n elements.
func (g *generator) factors(n int) ir.Shape {
	var shape ir.Shape
	for range 6 {
		if d := g.size(); n%d == 0 && len(shape) < 3 {
			shape, n = append(shape, d), n/d
		}
	}
	return append(shape, n)
}
