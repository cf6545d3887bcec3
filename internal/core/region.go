package core

import (
	"cmp"
	"slices"

	"github.com/reprise/reprise/graph/ir"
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

	copies    map[*ir.Node][]*ir.Node // of each node that has been recomputed
	gradients []gradient              // by start

	differentiating int // gradients that are being recorded
	lastGradient    int // the ID at which the newest ended, or 0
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
	reads := s.body.frame.reads
	defer func() {
		r.end, rs.open = ir.NextID(), r.parent
		if s.body.frame.reads != reads {
			s.body.frame.forget(r)
		}
	}()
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

// transient returns the interval that n is in, if its values are not worth
// keeping once they have been used: the largest region that has ended, or else
// a gradient.
func (rs *Regions) transient(n *ir.Node) *Region {
	if r := rs.innermost(n); r != nil && r.end != 0 {
		for r.parent != nil && r.parent.end != 0 {
			r = r.parent
		}
		return r
	}
	if g := rs.gradientOf(n); g != nil {
		return g.Region
	}
	return nil
}

// gradient is the nodes that one Grad recorded, and its results.
type gradient struct {
	*Region
	results []*ir.Node
}

func (rs *Regions) gradientOf(n *ir.Node) *gradient {
	i, _ := slices.BinarySearchFunc(rs.gradients, n.ID, func(g gradient, id int) int { return cmp.Compare(g.start, id) })
	if i == 0 || !rs.gradients[i-1].contains(n) {
		return nil
	}
	return &rs.gradients[i-1]
}

// withCopies returns some nodes and their recomputed copies.
func (rs *Regions) withCopies(nodes []*ir.Node) []*ir.Node {
	return ir.Reach(nodes, func(n *ir.Node) []*ir.Node { return rs.copies[n] })
}

// noted returns the nodes that rs holds on to.
func (rs *Regions) noted() (nodes []*ir.Node) {
	for n, copies := range rs.copies {
		nodes = append(append(nodes, n), copies...)
	}
	for _, g := range rs.gradients {
		nodes = append(nodes, g.results...)
	}
	return nodes
}

// forget lets go of the nodes that are gone.
func (rs *Regions) forget(gone func(*ir.Node) bool) {
	// A copy that is gone may be the way to a copy of itself that is not.
	var unused func(n *ir.Node) bool
	unused = func(n *ir.Node) bool {
		return gone(n) && !slices.ContainsFunc(rs.copies[n], func(c *ir.Node) bool { return !unused(c) })
	}
	for n, copies := range rs.copies {
		if rs.copies[n] = slices.DeleteFunc(copies, unused); len(rs.copies[n]) == 0 {
			delete(rs.copies, n)
		}
	}
	for i := range rs.gradients {
		rs.gradients[i].results = slices.DeleteFunc(rs.gradients[i].results, gone)
	}
	rs.gradients = slices.DeleteFunc(rs.gradients, func(g gradient) bool { return len(g.results) == 0 })
}

// Gradient records the gradient of a loss in a body, which may be nil. A
// recomputed copy of a node counts as that node.
func (b *Body) Gradient(loss *ir.Node, by [][]*ir.Node, diff Differentiate) []*ir.Node {
	start := ir.NextID()
	of, seeds := []*ir.Node{loss}, []*ir.Node{loss.Like(1)}
	if b == nil {
		return diff(b, of, seeds, by)
	}
	rs := &b.frame.regions
	for i := range by {
		by[i] = rs.withCopies(by[i])
	}
	earlier := len(rs.gradients) // a custom rule may take gradients of its own
	rs.differentiating++
	defer func() { rs.differentiating-- }()
	grads := diff(b, of, seeds, by)
	results := slices.DeleteFunc(slices.Clone(grads), func(n *ir.Node) bool { return n == nil })
	rs.lastGradient = ir.NextID()
	rs.gradients = append(rs.gradients[:earlier], gradient{&Region{start: start, end: rs.lastGradient}, results})
	return grads
}
