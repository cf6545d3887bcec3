package core

import (
	"cmp"
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/event"
)

// Recomputation gives one gradient the values that it needs from inside
// regions, as copies of their nodes. A copy of a call is a call of the same
// compiled block, and a copy of an eager op is an eager op; so whatever has
// happened to the caches since, a value is recomputed in its original mode.
type Recomputation struct {
	body    *Body  // nil for free tensors
	frame   *frame // likewise
	kept    map[*ir.Node]bool
	copies  map[regionNode]*ir.Node
	numbers map[*Region]int
	counted map[regionApplication]bool
}

type regionNode struct {
	region *Region
	node   *ir.Node
}

type regionApplication struct {
	region *Region
	start  int
}

// NewRecomputation starts a gradient in a body, which may be nil. The kept
// nodes, which the gradient is taken by, are not copied.
func NewRecomputation(body *Body, kept map[*ir.Node]bool) *Recomputation {
	r := &Recomputation{
		body: body, kept: kept, copies: make(map[regionNode]*ir.Node),
		numbers: make(map[*Region]int), counted: make(map[regionApplication]bool),
	}
	if body != nil {
		r.frame = body.frame
	}
	return r
}

// Opaque reports whether the gradient stops at n. A block's does at the free
// tensors that it closes over, and its caller's takes over from there.
func (r *Recomputation) Opaque(n *ir.Node) bool {
	return r.frame != nil && (r.frame.partial && r.frame.precedes(n) || r.body.isInput(n))
}

// Value returns what the gradient rule of a node is to use for n, which is
// that node or one of its operands.
func (r *Recomputation) Value(rule, n *ir.Node) *ir.Node {
	if r.frame == nil {
		return n
	}
	return r.within(r.frame.regions.innermost(rule), n)
}

func (r *Recomputation) within(region *Region, n *ir.Node) *ir.Node {
	if region == nil || region.end == 0 || n.Op == ir.Const || n.Op == ir.Iota {
		return n
	}
	missing := func(n *ir.Node) bool {
		return r.copies[regionNode{region, n}] == nil && n.Op != ir.Const && n.Op != ir.Iota
	}
	if missing(n) {
		for _, m := range ir.Reach([]*ir.Node{n}, func(m *ir.Node) []*ir.Node {
			if missing(m) && r.recomputes(region, m) {
				return m.In
			}
			return nil
		}) {
			if missing(m) {
				r.copies[regionNode{region, m}] = r.copyOf(region, m)
			}
		}
	}
	return r.copies[regionNode{region, n}]
}

// recomputes reports whether n is computed again, rather than being an input.
// A variable's value is an input even if it was Set inside.
func (r *Recomputation) recomputes(region *Region, n *ir.Node) bool {
	return region.contains(n) && n.In != nil && !isVariable(n) && !r.kept[n] && (region.keep == nil || !region.keep(n))
}

// copyOf copies n, whose operands have been copied if it needs them.
func (r *Recomputation) copyOf(region *Region, n *ir.Node) *ir.Node {
	if !r.recomputes(region, n) {
		if r.numbers[region] == 0 {
			r.numbers[region] = ir.NextID()
		}
		if n = r.within(region.parent, n); n.Op == ir.Call || n.Op == ir.Attention {
			return n // its results are recalled instead
		}
		return n.Recall(r.numbers[region])
	}
	in := make([]*ir.Node, len(n.In))
	for i, x := range n.In {
		in[i] = r.within(region, x)
	}
	var c *ir.Node
	if n.Op == ir.Result && n.In[0].Op == ir.Call {
		c = r.frame.result(in[0], n.Ref.(*ir.Node))
	} else {
		r.count(region, n)
		c = n.With(in)
	}
	rs := &r.frame.regions
	if rs.copies == nil {
		rs.copies = make(map[*ir.Node][]*ir.Node)
	}
	rs.copies[n] = append(rs.copies[n], c)
	return c
}

// count notes each application of a compiled function that is recomputed.
func (r *Recomputation) count(region *Region, n *ir.Node) {
	if n.Op == ir.Call {
		counters := n.Ref.(*Block).counters
		counters.Add(CompiledRecomputes)
		r.frame.rt.Observer.Mark(event.Recompute, counters.name(), "by its plan")
		return
	}
	all := r.frame.regions.applications
	i, _ := slices.BinarySearchFunc(all, n.ID, func(a application, id int) int { return cmp.Compare(a.end, id) })
	for ; i < len(all) && all[i].end < region.end; i++ {
		if key := (regionApplication{region, all[i].start}); all[i].start < n.ID && !r.counted[key] {
			r.counted[key] = true
			all[i].counters.Add(EagerRecomputes)
			r.frame.rt.Observer.Mark(event.Recompute, all[i].counters.name(), "eagerly")
		}
	}
}
