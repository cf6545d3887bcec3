package graph

import "github.com/reprise/reprise/internal/ir"

// widen does arithmetic on narrow types in their wide type, between casts, so
// that a backend needs only to load, store and convert them.
func widen(p *program) error {
	if !p.has(computesNarrow) {
		return nil
	}
	p.rewrite(func(n *ir.Node) *ir.Node {
		if !computesNarrow(n) {
			return n
		}
		if n.Op == ir.MatMul && n.In[0].DType == ir.Float16 {
			n.Ints = []int{1}
		}
		for i, in := range n.In {
			n.In[i] = in.Cast(in.DType.Wide())
		}
		narrow := n.DType
		n.DType = narrow.Wide()
		return n.Cast(narrow)
	})
	return nil
}

func computesNarrow(n *ir.Node) bool {
	switch class := n.Op.Class(); {
	case n.Op == ir.Cast || n.Op == ir.Where || n.Op == ir.UpdateSlice:
		return false
	case class == ir.Elementwise || class == ir.Reduction || class == ir.Anchor:
		return n.In[0].DType != n.In[0].DType.Wide()
	}
	return false
}
