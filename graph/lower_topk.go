package graph

import (
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
)

// topK is root for a TopK. Its axes are its operand's, and then one for the positions that it keeps.
func (b *builder) topK(n *ir.Node, p position, store *kernel.Store) {
	x, kept := n.In[0], p.at[len(n.Shape)]
	p = position{shape: x.Shape, at: p.at[:len(n.Shape)]}
	b.Kind, b.Descending, b.Inner = kernel.Sort, true, x.Shape[n.Axis()+1:].Len() == 1
	store.Value = b.op(ir.TopK, n.DType, b.value(x, p))
	store.Index = b.linear(n.Shape, p.with(n.Shape, n.Axis(), kept).at)
}
