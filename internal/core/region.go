package core

import (
	"cmp"
	"slices"

	"github.com/reprise/reprise/internal/ir"
)

// Region is the nodes made while a checkpointed function ran: an interval of IDs.
type Region struct {
	start, end int // end is 0 while the function runs
	parent     *Region

	// keep picks nodes that are not recomputed. It may be nil.
	keep func(*ir.Node) bool
}

func (r *Region) contains(n *ir.Node) bool { return n.ID > r.start && (r.end == 0 || n.ID < r.end) }

// Regions is a frame's checkpoint regions.
type Regions struct {
	all          []*Region // by start
	open         *Region
	applications []application // by end
}

// application is the nodes of a compiled function that ran eagerly.
type application struct {
	start, end int
	counters   *Counters
}

// Checkpoint makes a region of what fn records.
func (s *Scope) Checkpoint(keep func(*ir.Node) bool, fn func()) {
	rs := &s.body.frame.regions
	r := &Region{start: ir.NextID(), parent: rs.open, keep: keep}
	rs.all, rs.open = append(rs.all, r), r
	defer func() { r.end, rs.open = ir.NextID(), r.parent }()
	fn()
}

// innermost returns the smallest region that has n, or nil.
func (rs *Regions) innermost(n *ir.Node) *Region {
	i, _ := slices.BinarySearchFunc(rs.all, n.ID, func(r *Region, id int) int { return cmp.Compare(r.start, id) })
	if i == 0 {
		return nil
	}
	r := rs.all[i-1]
	for r != nil && !r.contains(n) {
		r = r.parent
	}
	return r
}

// outermost returns the largest region that has n, or nil.
func (rs *Regions) outermost(n *ir.Node) *Region {
	r := rs.innermost(n)
	for r != nil && r.parent != nil {
		r = r.parent
	}
	return r
}

// Recomputation gives one gradient the values that it needs from inside
// regions, as copies of their nodes. A copy of a call is a call of the same
// compiled block, and a copy of an eager op is an eager op; so whatever has
// happened to the caches since, a value is recomputed in its original mode.
type Recomputation struct {
	frame   *frame // nil for free tensors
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
		kept: kept, copies: make(map[regionNode]*ir.Node),
		numbers: make(map[*Region]int), counted: make(map[regionApplication]bool),
	}
	if body != nil {
		r.frame = body.frame
	}
	return r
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
	_, variable := n.Ref.(*slot)
	return region.contains(n) && n.In != nil && !variable && !r.kept[n] && (region.keep == nil || !region.keep(n))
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
		return n.Mark(ir.Recall, r.numbers[region])
	}
	in := make([]*ir.Node, len(n.In))
	for i, x := range n.In {
		in[i] = r.within(region, x)
	}
	if n.Op == ir.Result && n.In[0].Op == ir.Call {
		return r.frame.result(in[0], n.Ref.(*ir.Node))
	}
	r.count(region, n)
	return n.With(in)
}

// count notes each application of a compiled function that is recomputed.
func (r *Recomputation) count(region *Region, n *ir.Node) {
	if n.Op == ir.Call {
		n.Ref.(*Block).counters.Add(CompiledRecomputes)
		return
	}
	all := r.frame.regions.applications
	i, _ := slices.BinarySearchFunc(all, n.ID, func(a application, id int) int { return cmp.Compare(a.end, id) })
	for ; i < len(all) && all[i].end < region.end; i++ {
		if key := (regionApplication{region, all[i].start}); all[i].start < n.ID && !r.counted[key] {
			r.counted[key] = true
			all[i].counters.Add(EagerRecomputes)
		}
	}
}
