package graph

import (
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
)

// builder makes one task, by inlining nodes back to those that are stored.
// It may find that an index is affine only if a dimension is split, or that another
// node must be stored. It then sets split or needs, and the caller does that and
// starts again.
type builder struct {
	*task
	*lowering
	table valueTable
	memo  map[string]int

	split dimSplit
	needs *ir.Node
}

// dimSplit divides a dimension in two, the second of size inner.
type dimSplit struct{ dim, inner int }

func (b *builder) failed() bool { return b.split.inner != 0 || b.needs != nil }

// value returns the kernel's value for n at p.
func (b *builder) value(n *ir.Node, p position) int {
	if b.failed() {
		return 0
	}
	index := b.linear(p.shape, p.at)
	if b.stored[n.ID] {
		return b.load(n, kernel.Access{Index: index, Bounds: p.bounds})
	}
	key := string(appendAccess(ir.AppendInts(nil, n.ID), kernel.Access{Index: index, Bounds: p.bounds}))
	v, ok := b.memo[key]
	if !ok {
		v = b.compute(n, p)
		b.memo[key] = v
	}
	return v
}

func (b *builder) load(n *ir.Node, access kernel.Access) int {
	access.Operand = b.bufferOf(n).id
	return b.table.add(kernel.Value{Op: ir.Load, DType: n.DType, Access: access})
}

// compute is as value, but computes n even if it is stored.
func (b *builder) compute(n *ir.Node, p position) int {
	switch {
	case n.Op == ir.Const:
		return b.constant(n.DType, n.Value)
	case n.Op == ir.Iota:
		return b.index(b.linear(p.shape, p.at))
	case n.Op == ir.Reshape:
		return b.value(n.In[0], p)
	case n.Op.Separates():
		b.recall(n)
		return b.value(n.In[0], p)
	case n.Op == ir.Dequantize:
		return b.dequantize(n, kernel.Access{Index: b.linear(p.shape, p.at)})
	case n.Op.Class() == ir.Elementwise:
		args := make([]int, len(n.In))
		for i, in := range n.In {
			args[i] = b.value(in, p)
		}
		return b.op(n.Op, n.DType, args...)
	}

	p, ok := b.reshaped(p, n.Shape)
	if !ok {
		b.needs = n
		return 0
	}
	switch n.Op {
	case ir.Pad:
		return b.joined(n, p, n.In[0], n.Start(), nil)
	case ir.Concat:
		return b.joined(n, p, n.In[0], 0, n.In[1])
	case ir.Gather, ir.SliceAt:
		if table := withoutCopies(n.In[0]); table.Op == ir.Dequantize {
			return b.dequantize(table, b.indexed(n, p))
		}
		return b.load(b.inMemory(n.In[0]), b.indexed(n, p))
	}
	return b.value(n.In[0], b.through(n, p))
}

func (b *builder) op(op ir.Op, dt ir.DType, args ...int) int {
	return b.table.add(kernel.Value{Op: op, DType: dt, Args: args})
}

func (b *builder) index(a kernel.Affine) int {
	return b.table.add(kernel.Value{Op: ir.Index, DType: ir.Int32, Access: kernel.Access{Index: a}})
}

func (b *builder) constant(dt ir.DType, v ir.Scalar) int {
	return b.table.add(kernel.Value{Op: ir.Const, DType: dt, Const: v})
}

// recall notes that n, a Recall or a Fence, forbids merging the task with the one
// that computes n's operand.
func (b *builder) recall(n *ir.Node) {
	for n.IsView() && (n.Op.Separates() || !b.stored[n.ID]) {
		n = n.In[0]
	}
	if b.stored[n.ID] {
		b.recalls = appendNew(b.recalls, b.bufferOf(n))
	}
}

// inMemory returns a stored node that holds n's elements in order.
func (b *builder) inMemory(n *ir.Node) *ir.Node {
	for n.Op == ir.Reshape || n.Op.Separates() {
		if n.Op.Separates() {
			b.recall(n)
		}
		n = n.In[0]
	}
	b.stored[n.ID] = true
	return n
}

// through returns the position in a view's operand.
func (b *builder) through(view *ir.Node, p position) position {
	shape := view.In[0].Shape
	switch view.Op {
	case ir.Slice:
		axis, start, step := view.Axis(), view.Start(), view.Step()
		return p.with(shape, axis, shifted(plus(b.zero(), step, p.at[axis]), start))
	case ir.Window:
		axis, step, dilation := view.Axis(), view.Step(), view.Dilation()
		return p.with(shape, axis, plus(plus(b.zero(), step, p.at[axis]), dilation, p.at[len(shape)]))
	}
	at := make([]kernel.Affine, len(shape))
	for axis := range at {
		switch {
		case view.Op == ir.Permute:
			at[view.Permutation()[axis]] = p.at[axis]
		case shape[axis] == 1:
			at[axis] = b.zero()
		default:
			at[axis] = p.at[axis]
		}
	}
	return position{shape, at, p.bounds}
}

// joined returns a Pad or a Concat: x from start along its axis, and elsewhere
// the part that follows, or zeros if there is none.
func (b *builder) joined(n *ir.Node, p position, x *ir.Node, start int, next *ir.Node) int {
	axis := n.Axis()
	part := func(x *ir.Node, start int) (value int, where kernel.Bound) {
		where = kernel.Bound{Index: shifted(p.at[axis], -start), Limit: x.Shape[axis]}
		q := p.with(x.Shape, axis, where.Index)
		switch lo, hi := b.Range(where.Index); {
		case hi < 0 || lo >= where.Limit:
			return b.constant(n.DType, 0), where
		case lo < 0 || hi >= where.Limit:
			q.bounds = append(slices.Clip(q.bounds), where)
		}
		return b.value(x, q), where
	}
	inside, where := part(x, start)
	if lo, hi := b.Range(where.Index); b.failed() || lo >= 0 && hi < where.Limit {
		return inside
	}
	outside := b.constant(n.DType, 0)
	if next != nil {
		outside, _ = part(next, x.Shape[axis])
	} else if slices.ContainsFunc(b.table.values[inside].Bounds, func(have kernel.Bound) bool {
		return have.Limit == where.Limit && sameAffine(have.Index, where.Index)
	}) && b.table.values[inside].Op == ir.Load {
		return inside // a load is zero outside its bounds already
	}
	if lo, hi := b.Range(where.Index); hi < 0 || lo >= where.Limit {
		return outside
	}
	cond := b.table.add(kernel.Value{Op: ir.Inside, DType: ir.Bool, Access: kernel.Access{Bounds: []kernel.Bound{where}}})
	return b.op(ir.Where, n.DType, cond, inside, outside)
}

// indexed returns the place in n's first operand that its index picks for p,
// a position in the part that is read or updated.
func (b *builder) indexed(n *ir.Node, p position) kernel.Access {
	shape, axis := n.In[0].Shape, n.Axis()
	access := kernel.Access{Bounds: p.bounds, Dynamic: kernel.Dynamic{Stride: shape.Strides()[axis], Limit: shape[axis]}}
	if n.HasStart() {
		access.Dynamic.Value = b.value(n.In[1], position{})
		access.Dynamic.Limit -= p.shape[axis] - 1
	} else {
		access.Dynamic.Value = b.value(n.In[1], p)
		p = p.with(shape, axis, b.zero())
	}
	access.Index = b.linear(shape, p.at)
	return access
}
