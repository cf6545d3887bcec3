package graph

import (
	"cmp"
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/graph/plan"
)

// lowering is the state of the pass lower.
type lowering struct {
	*planner
	byNode  []*buffer
	byTuple map[*ir.Node][]*buffer
	sent    []*buffer // the token of each collective that is not yet lowered
}

// lower makes a task for each stored node. It works from the results back, so
// that building one kernel can still add an earlier node to those that are stored.
func lower(p *planner) error {
	l := &lowering{planner: p, byNode: make([]*buffer, len(p.nodes)), byTuple: make(map[*ir.Node][]*buffer)}
	p.limitChains()
	for i, n := range p.Params {
		l.byNode[n.ID] = p.newBuffer(n.DType, n.Len())
		l.byNode[n.ID].param = i
		p.plan.Params = append(p.plan.Params, plan.Param{Bytes: n.Bytes()})
	}
	for _, w := range p.Writes {
		if w.Value.Len() > 0 && withoutReshapes(w.Value) != p.Params[w.Param] {
			l.output(w.Value).write = w.Param
			p.plan.Params[w.Param].Written = true
		}
	}
	for i, n := range p.Results {
		p.plan.Results = append(p.plan.Results, n.Bytes())
		if n.Len() > 0 {
			if n = withoutReshapes(n); n.Op == ir.Fence { // which is stored already
				n = n.In[0]
			}
			l.output(n).result = i
		}
	}

	l.listCollectives()
	for _, n := range slices.Backward(p.nodes) {
		switch {
		case n.IsCollective():
			l.collective(n)
		case l.byTuple[n] != nil:
			l.add(l.attention(n), n)
		case l.byNode[n.ID] != nil && l.byNode[n.ID].param == none && n.Op != ir.Result:
			l.add(l.kernel(n), n)
		}
	}
	slices.SortStableFunc(p.tasks, func(a, b *task) int { return cmp.Compare(a.order, b.order) })
	for i, t := range p.tasks {
		t.order = i
	}
	return nil
}

// maxChain is the longest chain of nodes that one kernel inlines, which it does
// by recursion. Only views reach it: materialize ends other chains sooner.
const maxChain = 160

// limitChains stores the nodes at which a chain would get too long.
func (p *planner) limitChains() {
	lengths := make([]int, len(p.nodes))
	for _, n := range p.nodes {
		for _, in := range n.In {
			if !p.stored[in.ID] {
				lengths[n.ID] = max(lengths[n.ID], lengths[in.ID]+1)
			}
		}
		if lengths[n.ID] >= maxChain && n.Op != ir.Reshape && !n.Op.Separates() {
			p.stored[n.ID] = true
		}
	}
}

func (l *lowering) add(t *task, n *ir.Node) {
	t.order, t.sites = n.ID, l.sitesOf(n)
	t.connect()
	l.tasks = append(l.tasks, t)
}

// output returns a buffer with n's elements that is not already a parameter, a
// result or a parameter's new value.
func (l *lowering) output(n *ir.Node) *buffer {
	n = withoutReshapes(n)
	l.stored[n.ID] = true
	b := l.bufferOf(n)
	if b.param != none || b.kept() {
		return l.copyOf(b, n.ID+1)
	}
	return b
}

// bufferOf returns the memory of a stored node.
func (l *lowering) bufferOf(n *ir.Node) *buffer {
	if l.byNode[n.ID] != nil {
		return l.byNode[n.ID]
	}
	b := l.newBuffer(n.DType, n.Len())
	l.byNode[n.ID], b.site = b, n.Site
	switch n.Op {
	case ir.Data:
		l.addConstant(b, n.Stored())
	case ir.Result:
		if l.byTuple[n.In[0]] == nil {
			l.byTuple[n.In[0]] = make([]*buffer, len(n.In[0].ResultShapes()))
		}
		l.byTuple[n.In[0]][n.ResultIndex()] = b
	}
	return b
}

func (l *lowering) addConstant(b *buffer, data ir.Stored) {
	b.param = len(l.plan.Params)
	l.plan.Params = append(l.plan.Params, plan.Param{Bytes: b.bytes()})
	l.plan.Constants = append(l.plan.Constants, data)
}

// axis is an axis of a kernel's own shape, split into one or more dimensions.
type axis struct {
	role  kernel.Role
	sizes []int
}

// newBuilder returns a builder over the axes, and the position of its points in them.
func (l *lowering) newBuilder(axes []axis) (*builder, position) {
	b := &builder{task: &task{}, lowering: l, memo: make(map[string]int)}
	for _, a := range axes {
		for _, size := range a.sizes {
			b.Dims = append(b.Dims, kernel.Dim{Size: size, Role: a.role})
		}
	}
	var p position
	dim := 0
	for _, a := range axes {
		at := b.zero()
		if size := ir.Shape(a.sizes).Len(); size > 1 {
			copy(at.Strides[dim:], ir.Shape(a.sizes).Strides())
		}
		p.shape, p.at = append(p.shape, ir.Shape(a.sizes).Len()), append(p.at, at)
		dim += len(a.sizes)
	}
	return b, p
}

// kernel returns the task that computes n.
func (l *lowering) kernel(n *ir.Node) *task {
	axes := axesOf(n)
	for {
		b, p := l.newBuilder(axes)
		b.root(n, p)
		switch {
		case b.split.inner != 0:
			splitAxis(axes, b.split)
		case b.needs != nil:
			l.stored[b.needs.ID] = true
		default:
			b.Values = b.table.values
			normalize(&b.Kernel)
			l.findOperands(b.task)
			if b.operands() <= l.opts.Target.MaxOperands || !l.storeAnOperand(n) {
				return b.task
			}
		}
	}
}

// storeAnOperand stores one more of the nodes that n is computed from, and
// reports whether there was one.
func (l *lowering) storeAnOperand(n *ir.Node) bool {
	for _, in := range n.In {
		for in.IsView() && !l.stored[in.ID] {
			in = in.In[0]
		}
		if !l.stored[in.ID] && in.In != nil {
			l.stored[in.ID] = true
			return true
		}
	}
	return false
}

func splitAxis(axes []axis, c dimSplit) {
	for i, a := range axes {
		if c.dim < len(a.sizes) {
			axes[i].sizes = slices.Replace(a.sizes, c.dim, c.dim+1, a.sizes[c.dim]/c.inner, c.inner)
			return
		}
		c.dim -= len(a.sizes)
	}
}

// axesOf returns the axes that the kernel for n runs over.
func axesOf(n *ir.Node) []axis {
	shape, kAxes := n.Shape, []int(nil)
	switch {
	case n.Op.Class() == ir.Reduction:
		shape, kAxes = n.In[0].Shape, n.ReducedAxes()
	case n.Op == ir.CumSum || n.Op == ir.CumProd || n.Op == ir.ArgSort:
		kAxes = []int{n.Axis()}
	case n.Op == ir.TopK:
		axes := rowAxes(n.In[0].Shape)
		axes[n.Axis()].role = kernel.K
		return append(axes, axis{kernel.Col, []int{n.Shape[n.Axis()]}})
	case n.Op == ir.Fourier:
		return fourierAxes(n)
	case isScatter(n):
		shape, kAxes = n.In[2].Shape, []int{n.Axis()}
	case n.Op == ir.UpdateSlice:
		shape = n.In[2].Shape
	case n.IsConvolution():
		return convolutionAxes(n.Convolution())
	case n.Op == ir.MatMul:
		axes := rowAxes(append(slices.Clone(shape), n.In[0].Shape[len(shape)-1]))
		for i := range axes {
			axes[i].role = kernel.Role(max(0, i-len(axes)+4)) // Batch, ..., Batch, Row, Col, K
		}
		return axes
	}
	axes := rowAxes(shape)
	for _, i := range kAxes {
		axes[i].role = kernel.K
	}
	return axes
}

func rowAxes(shape ir.Shape) []axis {
	axes := make([]axis, len(shape))
	for i, size := range shape {
		axes[i] = axis{kernel.Row, []int{size}}
	}
	return axes
}

// root adds the values and the store that compute n, over the axes of axesOf.
func (b *builder) root(n *ir.Node, p position) {
	out := b.bufferOf(n)
	store := kernel.Store{Access: kernel.Access{Index: b.linear(n.Shape, p.at)}}
	switch {
	case n.IsConvolution():
		b.convolution(n, p, &store)
	case n.IsIntegerMatMul() && b.opts.Target.MaxOperands >= integerOperands+ir.Flag(n.In[1].IsPicked()):
		b.Kind, b.Integer = kernel.MatMul, true
		store.Value = b.integerMatMul(n, p)
	case n.Op == ir.MatMul:
		b.Kind, b.Half = kernel.MatMul, n.IsHalfMatMul()
		last := len(n.Shape) - 1
		x := b.value(n.In[0], p.with(n.In[0].Shape, last, p.at[last+1]))
		y := b.value(n.In[1], p.with(n.In[1].Shape, last-1, p.at[last+1]))
		if n.In[0].DType != n.DType { // the operands of a half-precision matmul
			x, y = b.op(ir.Cast, n.DType, x), b.op(ir.Cast, n.DType, y)
		}
		if isThinBatch(n) {
			store.Value = b.sumOfProducts(n, x, y)
		} else {
			store.Value = b.op(ir.MatMul, n.DType, x, y)
		}
	case n.Op == ir.Fourier:
		b.fourier(n, p, &store)
	case n.Op == ir.TopK:
		b.topK(n, p, &store)
	case isUpdate(n):
		if isScatter(n) {
			b.Kind, b.Replaces = kernel.Scatter, n.Op == ir.ScatterLast
		}
		out.base = b.bufferOf(b.inMemory(n.In[0]))
		store = kernel.Store{Value: b.value(n.In[2], p), Access: b.indexed(n, p)}
	case inlinable(n):
		store.Value = b.compute(n, p)
	default:
		b.alongK(n, p, &store)
	}
	store.Operand = out.id
	b.Stores = []kernel.Store{store}
}

// alongK is root for a reduction, a scan or a sort.
func (b *builder) alongK(n *ir.Node, p position, store *kernel.Store) {
	store.Value = b.op(n.Op, n.DType, b.value(n.In[0], p))
	for _, d := range b.Dims {
		if d.Size > 1 {
			b.Inner = d.Role == kernel.K
		}
	}
	switch n.Op {
	case ir.CumSum, ir.CumProd:
		b.Kind = kernel.Scan
	case ir.ArgSort:
		b.Kind, b.Descending = kernel.Sort, n.Descending()
	default:
		b.Kind = kernel.Reduce
		for _, axis := range n.ReducedAxes() {
			p = p.with(n.Shape, axis, b.zero())
		}
		store.Index = b.linear(n.Shape, p.at)
	}
}
