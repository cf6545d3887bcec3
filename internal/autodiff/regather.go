package autodiff

import (
	"slices"

	"github.com/reprise/reprise/graph/ir"
)

// Current returns the innermost open region, or nil.
func (rs *Regions) Current() *Region { return rs.open }

// NoteGather says that n gathers a sharded variable. A region recomputes it even for a gradient
// by it. With again, so does a gradient outside any region, which then holds no weights for long.
func (rs *Regions) NoteGather(n *ir.Node, again bool) {
	if rs.gathers == nil {
		rs.gathers = make(map[*ir.Node]bool)
	}
	rs.gathers[n] = again
}

// Hold undoes NoteGather, for the gather that n is a view of.
func (rs *Regions) Hold(n *ir.Node) { delete(rs.gathers, viewed(n)) }

func viewed(n *ir.Node) *ir.Node {
	for n.IsView() {
		n = n.In[0]
	}
	return n
}

func (rs *Regions) gathered(n *ir.Node) bool {
	_, noted := rs.gathers[viewed(n)]
	return noted
}

// regathered returns n, from a new gather if it is gathered weights in some form.
func (r *recomputation) regathered(n *ir.Node) *ir.Node {
	if c := r.copies[regionNode{nil, n}]; c != nil {
		return c
	}
	in := n.In
	switch {
	case r.regions.gathers[n]:
		in = []*ir.Node{n.In[0].Recall(n.ID)}
	case n.IsView() || n.Op == ir.Cast || n.Op == ir.Stop || n.Op == ir.Dequantize:
		in = slices.Clone(in)
		for i := range in {
			in[i] = r.regathered(in[i])
		}
	}
	if slices.Equal(in, n.In) {
		return n
	}
	c := n.With(in)
	r.copies[regionNode{nil, n}] = c
	r.regions.noteCopy(n, c)
	return c
}
