package autodiff

import "github.com/reprise/reprise/graph/ir"

// recomputation gives one gradient the values that it needs from inside
// regions, as copies of their nodes. A copy of a call is a call of the same
// compiled block, and a copy of an eager op is an eager op; so whatever has
// happened to the caches since, a value is recomputed in its original mode.
type recomputation struct {
	rec     Recorder
	regions *Regions          // nil for free tensors
	kept    map[*ir.Node]bool // the nodes that the gradient is by, which are not copied
	copies  map[regionNode]*ir.Node
	numbers map[*Region]int // tell each region's Recall nodes apart, so that CSE leaves the copies alone
}

type regionNode struct {
	region *Region
	node   *ir.Node
}

func newRecomputation(rec Recorder, regions *Regions, kept map[*ir.Node]bool) *recomputation {
	return &recomputation{rec: rec, regions: regions, kept: kept, copies: make(map[regionNode]*ir.Node), numbers: make(map[*Region]int)}
}

// value returns what the gradient rule of a node is to use for n, which is
// that node or one of its operands.
func (r *recomputation) value(rule, n *ir.Node) *ir.Node {
	if r.regions == nil {
		return n
	}
	region := r.regions.innermost(rule)
	if region == nil && r.regions.gathers != nil {
		return r.regathered(n)
	}
	return r.within(region, n)
}

func (r *recomputation) within(region *Region, n *ir.Node) *ir.Node {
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
func (r *recomputation) recomputes(region *Region, n *ir.Node) bool {
	return region.Contains(n) && n.In != nil && !IsVariable(n) && (!r.kept[n] || r.regions.gathered(n)) && (region.keep == nil || !region.keep(n))
}

// copyOf copies n, whose operands have been copied if it needs them.
func (r *recomputation) copyOf(region *Region, n *ir.Node) *ir.Node {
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
		c = r.rec.CallResult(in[0], n.Inner())
	} else {
		r.rec.Recomputed(region, n)
		c = n.With(in)
	}
	r.regions.noteCopy(n, c)
	return c
}
