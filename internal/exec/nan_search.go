package exec

import (
	"math"
	"slices"

	"github.com/reprise/reprise/graph/ir"
)

// taint is a graph that finds where another's NaNs come from. Beside each float
// it computes an Int32 mark: 0 if the float is not NaN, and otherwise the mark
// of the node that made that NaN. Earlier nodes have higher marks, so where
// NaNs meet, the maximum keeps the first. As marks follow single elements, a NaN
// that a Where or a slice drops is never blamed for another.
type taint struct {
	graph *ir.Graph  // its result is the highest mark that leaves the other
	nodes []*ir.Node // the copies, in program order, but for the parameters being first
	name  string     // of the call that is being inlined, if a scope named it
}

// tainted is a copy of a node, and its marks if it may hold a NaN.
type tainted struct{ value, marks *ir.Node }

// copies maps a graph's nodes to the taint's. Each call of a block has its own.
type copies map[*ir.Node]tainted

func newTaint(g *ir.Graph) *taint {
	t, c := &taint{graph: &ir.Graph{}}, make(copies)
	for _, p := range g.Params {
		n := ir.NewParam(p.DType, p.Shape)
		n.Site = p.Site
		t.graph.Params, c[p] = append(t.graph.Params, n), t.mark(n, nil)
	}
	t.follow(c, g.Roots())
	first := ir.NewConst(ir.Int32, nil, 0)
	for _, o := range outlets(g) {
		marks := c[o.value].marks
		if o.old != nil {
			t.follow(c, []*ir.Node{o.old})
			o.old = c[o.old].value
		}
		first = ir.Apply(ir.Max, first, o.highest(marks))
	}
	t.graph.Results = []*ir.Node{first}
	return t
}

// follow copies what the roots are computed from, and inlines the blocks called.
func (t *taint) follow(c copies, roots []*ir.Node) {
	nodes := ir.Reach(roots, func(n *ir.Node) []*ir.Node {
		if c[n].value != nil {
			return nil
		}
		return n.Operands()
	})
	results := make(map[*ir.Node][]*ir.Node)
	for _, n := range nodes {
		if n.Op == ir.Result && c[n].value == nil {
			results[n.In[0]] = append(results[n.In[0]], n)
		}
	}
	for _, n := range nodes {
		if c[n].value != nil {
			continue
		}
		var in []tainted
		for _, x := range n.Operands() {
			in = append(in, c[x])
		}
		switch {
		case n.Op == ir.Call:
			t.call(c, n, in, results[n])
		case n.Op.Class() == ir.Tuple:
			t.composite(c, n, in, results[n])
		case n.Op.Class() == ir.Marker:
			c[n] = in[0]
		default:
			copied := n.With(valuesOf(in))
			c[n] = t.mark(copied, inherited(copied, in))
		}
	}
}

func valuesOf(all []tainted) (values []*ir.Node) {
	for _, x := range all {
		values = append(values, x.value)
	}
	return values
}

func (t *taint) call(c copies, call *ir.Node, in []tainted, results []*ir.Node) {
	inner := make(copies)
	for i, p := range call.Callee().Params() {
		inner[p] = in[i]
	}
	var roots []*ir.Node
	for _, r := range results {
		roots = append(roots, r.Inner())
	}
	if call.Site != nil {
		t.name = call.Site.Name
	}
	t.follow(inner, roots)
	t.name = "" // a block calls no other
	for i, r := range results {
		c[r] = inner[roots[i]]
	}
}

// composite takes its values from its own kernel, and its marks from its definition.
func (t *taint) composite(c copies, n *ir.Node, in []tainted, results []*ir.Node) {
	copied, inner := n.With(valuesOf(in)), make(copies)
	for _, x := range in {
		inner[x.value] = x
	}
	defined := copied.Expand()
	for _, d := range defined {
		ir.Stamp(d, copied.ID, n.Site)
	}
	t.follow(inner, defined)
	for _, r := range results {
		c[r] = t.mark(r.With([]*ir.Node{copied}), inner[defined[r.ResultIndex()]].marks)
	}
}

// mark adds a copy, given the marks that its elements inherit, if any.
func (t *taint) mark(n, inherited *ir.Node) tainted {
	t.nodes, n.Site = append(t.nodes, n), n.Site.Within(t.name)
	if !mayBeNaN(n) {
		return tainted{value: n}
	}
	if inherited != nil && moves(n) {
		return tainted{n, inherited}
	}
	marks := ir.NewConst(ir.Int32, n.Shape, ir.Scalar(math.MaxInt32-len(t.nodes)))
	return tainted{n, ir.Apply(ir.Where, isNaN(n), higher(marks, inherited), marks.Like(0))}
}

// marked returns the node that has a mark.
func (t *taint) marked(mark int) *ir.Node { return t.nodes[math.MaxInt32-mark-1] }

// moves reports whether n only moves elements, and so makes no NaN.
func moves(n *ir.Node) bool {
	return n.Op.Class() == ir.View || slices.Contains([]ir.Op{ir.Where, ir.Concat, ir.Gather, ir.SliceAt, ir.UpdateSlice}, n.Op)
}

// inherited returns, for each of n's elements, the highest mark of those that it
// is computed from. It is nil if no operand has marks.
func inherited(n *ir.Node, in []tainted) (marks *ir.Node) {
	if !mayBeNaN(n) || !slices.ContainsFunc(in, func(x tainted) bool { return x.marks != nil }) {
		return nil
	}
	if moves(n) {
		operands := valuesOf(in)
		for i, x := range in {
			if x.value.DType.IsFloat() {
				operands[i] = higher(ir.NewConst(ir.Int32, x.value.Shape, 0), x.marks)
			}
		}
		return n.WithType(ir.Int32, operands)
	}
	for i, x := range in {
		m := x.marks
		switch {
		case m == nil:
			continue
		case n.Op.Class() == ir.Elementwise, n.Op == ir.ScatterAdd && i == 0:
		case n.Op == ir.CumSum:
			m = runningMax(m, n.Axis())
		case n.Op.Class() == ir.Reduction:
			m = m.Reduce(ir.ReduceMax, n.ReducedAxes()...)
		case n.Op == ir.MatMul:
			m = m.Reduce(ir.ReduceMax, len(m.Shape)-1-i)
		default: // any of its elements may reach any of n's
			m = highest(m)
		}
		marks = higher(m.Broadcast(n.Shape), marks)
	}
	return marks
}

// runningMax gives each element the highest mark up to it, by doubling its reach.
func runningMax(marks *ir.Node, axis int) *ir.Node {
	for reach, size := 1, marks.Shape[axis]; reach < size; reach *= 2 {
		marks = higher(marks, marks.Slice(axis, 0, 1, size-reach).Pad(axis, reach, 0))
	}
	return marks
}

// higher returns the maximum of two marks, of which the second may be nil.
func higher(a, b *ir.Node) *ir.Node {
	if b == nil {
		return a
	}
	return ir.Apply(ir.Max, a, b)
}

// siteOf returns a copy's site. An op on free tensors has none, and nor has an
// input, so these get the line where they are first used.
func (t *taint) siteOf(n *ir.Node) *ir.Site {
	uses := map[*ir.Node]bool{n: true}
	for _, m := range t.nodes[slices.Index(t.nodes, n):] {
		uses[m] = uses[m] || slices.ContainsFunc(m.In, func(x *ir.Node) bool { return uses[x] })
		switch {
		case !uses[m] || m.Site == nil:
		case m == n || n.In == nil:
			return m.Site
		default:
			return &ir.Site{Op: n.Op.String(), Place: m.Site.Place, Name: m.Site.Name}
		}
	}
	if n.In == nil {
		return nil
	}
	return &ir.Site{Op: n.Op.String()}
}
