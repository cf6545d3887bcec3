package autodiff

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

// End returns the ID at which r was closed, or 0.
func (r *Region) End() int { return r.end }

// Contains reports whether n was made while r was open.
func (r *Region) Contains(n *ir.Node) bool { return n.ID > r.start && (r.end == 0 || n.ID < r.end) }

// Regions is the checkpoint regions and the gradients of one call.
type Regions struct {
	all  []*Region // by start
	open *Region

	copies    map[*ir.Node][]*ir.Node // of each node that has been recomputed
	gradients []Gradient              // by start
	gathers   map[*ir.Node]bool       // see NoteGather

	differentiating int // gradients that are being recorded
	lastGradient    int // the ID at which the newest ended, or 0
}

// Open starts a region, inside the one that is open. keep may be nil.
func (rs *Regions) Open(keep func(*ir.Node) bool) {
	rs.open = &Region{start: ir.NextID(), parent: rs.open, keep: keep}
	rs.all = append(rs.all, rs.open)
}

// Close ends the innermost open region, and returns it.
func (rs *Regions) Close() *Region {
	r := rs.open
	r.end, rs.open = ir.NextID(), r.parent
	return r
}

// ForGradient returns the regions for a gradient that is recorded apart from
// its function, after that has returned.
func (rs *Regions) ForGradient() Regions {
	return Regions{all: rs.all, gathers: rs.gathers, differentiating: 1}
}

// Differentiating reports whether a gradient is being recorded.
func (rs *Regions) Differentiating() bool { return rs.differentiating > 0 }

// Recording reports whether a region is open, or a gradient is being recorded.
func (rs *Regions) Recording() bool { return rs.open != nil || rs.Differentiating() }

// LastGradient returns the ID at which the newest gradient ended, or 0.
func (rs *Regions) LastGradient() int { return rs.lastGradient }

// innermost returns the smallest region that has n, or nil.
func (rs *Regions) innermost(n *ir.Node) *Region {
	i, _ := slices.BinarySearchFunc(rs.all, n.ID, func(r *Region, id int) int { return cmp.Compare(r.start, id) })
	if i == 0 {
		return nil
	}
	r := rs.all[i-1]
	for r != nil && !r.Contains(n) {
		r = r.parent
	}
	return r
}

// Transient returns the interval that n is in, if its values are not worth
// keeping once they have been used: the largest region that has ended, or else
// a gradient.
func (rs *Regions) Transient(n *ir.Node) *Region {
	if r := rs.innermost(n); r != nil && r.end != 0 {
		for r.parent != nil && r.parent.end != 0 {
			r = r.parent
		}
		return r
	}
	if g := rs.GradientOf(n); g != nil {
		return g.Region
	}
	return nil
}

// Gradient is the nodes that one Grad recorded, and its results.
type Gradient struct {
	*Region
	Results []*ir.Node
}

// GradientOf returns the gradient that recorded n, or nil.
func (rs *Regions) GradientOf(n *ir.Node) *Gradient {
	i, _ := slices.BinarySearchFunc(rs.gradients, n.ID, func(g Gradient, id int) int { return cmp.Compare(g.start, id) })
	if i == 0 || !rs.gradients[i-1].Contains(n) {
		return nil
	}
	return &rs.gradients[i-1]
}

func (rs *Regions) noteCopy(n, c *ir.Node) {
	if rs.copies == nil {
		rs.copies = make(map[*ir.Node][]*ir.Node)
	}
	rs.copies[n] = append(rs.copies[n], c)
}

// WithCopies returns some nodes and their recomputed copies.
func (rs *Regions) WithCopies(nodes []*ir.Node) []*ir.Node {
	return ir.Reach(nodes, func(n *ir.Node) []*ir.Node { return rs.copies[n] })
}

// Retained returns the nodes that rs keeps alive.
func (rs *Regions) Retained() (nodes []*ir.Node) {
	for n, copies := range rs.copies {
		nodes = append(append(nodes, n), copies...)
	}
	for _, g := range rs.gradients {
		nodes = append(nodes, g.Results...)
	}
	return nodes
}

// Forget lets go of the nodes that are gone.
func (rs *Regions) Forget(gone func(*ir.Node) bool) {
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
		rs.gradients[i].Results = slices.DeleteFunc(rs.gradients[i].Results, gone)
	}
	rs.gradients = slices.DeleteFunc(rs.gradients, func(g Gradient) bool { return len(g.Results) == 0 })
}

// Grad records the gradient of a loss by each group of nodes. rs may be nil. A
// recomputed copy of a node counts as that node.
func (rs *Regions) Grad(rec Recorder, loss *ir.Node, by [][]*ir.Node) []*ir.Node {
	start := ir.NextID()
	of, seeds := []*ir.Node{loss}, []*ir.Node{loss.Like(1)}
	if rs == nil {
		return Backprop(rec, rs, of, seeds, by)
	}
	for i := range by {
		by[i] = rs.WithCopies(by[i])
	}
	earlier := len(rs.gradients) // a custom rule may take gradients of its own
	rs.differentiating++
	defer func() { rs.differentiating-- }()
	grads := Backprop(rec, rs, of, seeds, by)
	rs.lastGradient = ir.NextID()
	rs.gradients = append(rs.gradients[:earlier], Gradient{&Region{start: start, end: rs.lastGradient}, withoutNil(grads)})
	return grads
}
