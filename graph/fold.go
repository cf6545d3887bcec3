package graph

import (
	"fmt"
	"slices"

	"github.com/reprise/reprise/graph/ir"
)

// foldBytes is the size up to which a constant may be larger than the data
// that it is computed from.
const foldBytes = 1 << 20

// fold computes, once and in one batch, what depends only on constants and is
// cheaper to load than to compute.
func fold(p *planner) error {
	if p.opts.Fold == nil {
		return nil
	}
	if err := deadcode(p); err != nil {
		return err
	}
	worth := p.worthFolding()

	// Only the last of a chain of constants is wanted.
	wanted := make([]bool, len(p.nodes))
	for _, n := range p.Roots() {
		wanted[n.ID] = true
	}
	var batch ir.Graph
	for _, n := range slices.Backward(p.nodes) {
		if wanted[n.ID] && worth[n.ID] {
			batch.Results = append(batch.Results, n)
		} else if wanted[n.ID] {
			for _, in := range n.In {
				wanted[in.ID] = true
			}
		}
	}
	if batch.Results == nil {
		return nil
	}
	values, err := p.opts.Fold(&batch)
	if err != nil {
		return fmt.Errorf("folding constants: %w", err)
	}
	for i, n := range batch.Results {
		data := ir.Bytes(values[i])
		n.Become(ir.NewData(n.DType, n.Shape, &data))
	}
	return nil
}

// worthFolding decides from each node and its operands alone, never from its
// uses, so that a recomputation folds as its original did.
func (p *planner) worthFolding() []bool {
	type constant struct {
		known bool
		cost  int // of one element
		data  int // bytes in the largest stored operand
	}
	constants := make([]constant, len(p.nodes))
	worth := make([]bool, len(p.nodes))
	for _, n := range p.nodes {
		c := constant{known: n.Op != ir.Param && n.Op.Class() != ir.Tuple && !n.IsCollective(), cost: n.Op.Cost()}
		if data := n.Stored(); data != nil {
			c.known, c.data = data.Host() != nil, n.Bytes()
		}
		if class := n.Op.Class(); class == ir.Reduction || class == ir.Anchor {
			c.cost = cheapCost + 1
		}
		for _, in := range n.In {
			from := constants[in.ID]
			c = constant{c.known && from.known, min(c.cost+from.cost, cheapCost+1), max(c.data, from.data)}
		}
		constants[n.ID] = c
		// A matmul adds quantised operands in another order than their floats, so only their planes are folded.
		computed := c.known && n.Op.Class() != ir.Leaf && !n.IsView() && n.Op != ir.Dequantize
		worth[n.ID] = computed && (n.Len() == 1 || n.Bytes() <= c.data || c.cost > cheapCost && n.Bytes() <= foldBytes)
	}
	return worth
}
