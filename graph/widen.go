package graph

import "github.com/reprise/reprise/graph/ir"

// widen does arithmetic on narrow types in their wide type, between casts, so
// that a backend needs only to load, store and convert them. The operands of a
// half-precision matmul or attention go the other way: they become Float16, until
// its kernel loads them.
func widen(p *planner) error {
	if !p.has(func(n *ir.Node) bool {
		return computesNarrow(n) || n.IsHalfMatMul() || n.HalfAttentionOperands() != nil
	}) {
		return nil
	}
	p.rewrite(func(n *ir.Node) *ir.Node {
		for _, i := range n.HalfAttentionOperands() {
			n.In[i] = halved(n.In[i], manyUses)
		}
		narrow := n.DType
		switch {
		case n.IsHalfMatMul() || n.Op == ir.MatMul && narrow == ir.Float16:
			rows, cols := n.Shape[len(n.Shape)-2], n.Shape[len(n.Shape)-1]
			n.In[0], n.In[1] = halved(n.In[0], cols), halved(n.In[1], rows)
			n.SetHalfMatMul()
		case computesNarrow(n):
			unsigned := n.In[0].DType == ir.Uint64
			for i, in := range n.In {
				n.In[i] = in.Cast(in.DType.Wide())
			}
			if unsigned {
				n.DType = narrow.Wide()
				return asUnsigned(n).Cast(narrow)
			}
		default:
			return n
		}
		n.DType = narrow.Wide()
		return n.Cast(narrow)
	})
	return nil
}

func computesNarrow(n *ir.Node) bool {
	switch class := n.Op.Class(); {
	case n.Op == ir.Cast || n.Op == ir.Bitcast || n.Op == ir.Where || n.Op == ir.UpdateSlice || n.Op == ir.ScatterLast:
		return false
	case class == ir.Elementwise || class == ir.Reduction || class == ir.Anchor:
		return n.In[0].DType != n.In[0].DType.Wide()
	}
	return false
}

// manyUses is how often a matmul must use each element of an operand for it to
// be rounded once, into memory, and not as it is loaded.
const manyUses = 16

// halved returns an operand as Float16. The cast goes beneath its views, so that
// a matmul and its gradients share one rounded copy.
func halved(n *ir.Node, uses int) *ir.Node {
	switch {
	case n.DType == ir.Float16:
		return n
	case n.Op.Class() == ir.View && n.In[0].Len() <= n.Len():
		view := n.With([]*ir.Node{halved(n.In[0], uses)})
		view.DType = ir.Float16
		return view
	case uses >= manyUses:
		return n.Cast(ir.Float16).Mark(ir.Fence)
	}
	return n.Cast(ir.Float16)
}
