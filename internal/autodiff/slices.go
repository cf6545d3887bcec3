package autodiff

import (
	"cmp"
	"slices"

	"github.com/reprise/reprise/graph/ir"
)

// The gradient of a slice has the size of the whole. Summing those of n slices,
// as of a sequence that is read step by step, would take time in n². So beyond
// fewSlices the gradients are kept as pieces, and joined side by side.
const fewSlices = 8

// sliced is a node and an axis along which it is sliced.
type sliced struct {
	of   *ir.Node
	axis int
}

// slicedBy returns what n is a contiguous slice of, if it is one.
func slicedBy(n *ir.Node) (_ sliced, ok bool) {
	if n.Op != ir.Slice || n.Step() != 1 || n.Len() == 0 {
		return sliced{}, false
	}
	return sliced{n.In[0], n.Axis()}, true
}

// keepPiece reports whether n is one of many slices, and if so leaves its gradient to joinPieces.
func (b *backprop) keepPiece(n *ir.Node) bool {
	c, ok := slicedBy(n)
	if ok = ok && b.slices[c] > fewSlices; ok {
		b.pieces[c.of] = append(b.pieces[c.of], n)
	}
	return ok
}

// joinPieces adds the kept gradients of n's slices to its own.
func (b *backprop) joinPieces(n *ir.Node) {
	pieces := b.pieces[n]
	if pieces == nil {
		return
	}
	b.site, b.since = b.rec.Site(pieces[0]), ir.NextID()
	slices.SortStableFunc(pieces, func(p, q *ir.Node) int { return cmp.Compare(p.Start(), q.Start()) })
	for axis, size := range n.Shape {
		var row []*ir.Node
		end := 0
		for _, p := range pieces {
			switch start := p.Start(); {
			case p.Axis() != axis:
			case start < end: // it overlaps the row
				b.add(n, b.grads[p].Placed(axis, start, size))
			default:
				row, end = append(row, b.grads[p].Pad(axis, start-end, 0)), start+p.Shape[axis]
			}
		}
		if row != nil {
			b.add(n, ir.Join(axis, row).Pad(axis, 0, size-end))
		}
	}
}
