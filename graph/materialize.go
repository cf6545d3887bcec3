package graph

import (
	"slices"

	"github.com/reprise/reprise/graph/ir"
)

// How much work, in additions an element, may be done again rather than stored.
const (
	cheapCost     = 8  // many times: under a broadcast, or in a matmul's prologue
	duplicateCost = 24 // once for each use
)

// use sums up how a node's value is consumed, looking through views.
type use struct {
	count    int
	last     int  // the ID of the last consumer
	repeated bool // an element is read many times, as under a broadcast
	matmul   bool // it is an operand of a matmul
	memory   bool // a consumer needs it in memory
}

// expression sums up what inlining a node takes, back to the stored nodes.
type expression struct {
	cost, values int
	loads        []*ir.Node
}

// materialize chooses the nodes that get memory. Every other node is computed
// inside each kernel that uses it. Erring towards memory costs little, because
// merge joins neighbouring kernels again and drops the stores between them.
func materialize(p *planner) error {
	uses := p.uses()
	p.stored = make([]bool, len(p.nodes))
	expressions := make([]expression, len(p.nodes))
	anchorsBefore := make([]int, len(p.nodes)+1)
	for i, n := range p.nodes {
		anchorsBefore[i+1] = anchorsBefore[i]
		if !inlinable(n) && n.Op.Class() != ir.Leaf {
			anchorsBefore[i+1]++
		}
	}
	for _, n := range p.nodes {
		e := expression{cost: n.Op.Cost(), values: 1}
		for _, in := range n.In {
			from := expressions[in.ID]
			e.cost, e.values = e.cost+from.cost, e.values+from.values
			for _, load := range from.loads {
				e.loads = appendNew(e.loads, load)
			}
		}
		if n.Op == ir.Dequantize {
			e.values += len(n.Format().Steps())
		}
		if n.Op == ir.Fence {
			p.stored[withoutReshapes(n.In[0]).ID] = true
		}
		u := uses[n.ID]
		far := anchorsBefore[u.last]-anchorsBefore[n.ID] > 1
		if !inlinable(n) || padsForMatMul(n, u) || n.In != nil && !n.IsView() && p.betterStored(n, e, u, far) {
			p.stored[n.ID] = true
			e = expression{values: 1, loads: []*ir.Node{n}}
		}
		expressions[n.ID] = e
	}
	return nil
}

// inlinable reports whether one element of n can be computed by itself.
func inlinable(n *ir.Node) bool {
	class := n.Op.Class()
	return class == ir.Elementwise || class == ir.Copy || n.IsView() || n.Op == ir.Const || n.Op == ir.Iota
}

// padsForMatMul reports whether n is the padded input of a convolution. One
// copy of it costs less than testing the bounds at each of its many loads.
func padsForMatMul(n *ir.Node, u use) bool { return n.Op == ir.Pad && u.matmul && u.repeated }

// betterStored reports whether a node that could be inlined should get memory.
// far says that other kernels run between it and its last use.
func (p *planner) betterStored(n *ir.Node, e expression, u use, far bool) bool {
	// If n is inlined, its loads stay in memory instead of it, and each use reads them.
	large, computed := 0, false
	for _, load := range e.loads {
		if 2*load.Len() > n.Len() {
			large++
		}
		computed = computed || load.Op.Class() != ir.Leaf
	}
	target := p.opts.Target
	switch {
	case n.Op == ir.Dequantize, u.matmul && !u.memory && n.IsQuantized():
		return false // in any mode: as floats, a model's weights may not fit in memory
	case !u.memory && n.IsPicked():
		return false // nor may a copy of an expert's weights for each group of its tokens
	case p.opts.Unfused, u.memory, len(e.loads) >= target.MaxOperands-1, 2*e.values > target.MaxValues:
		return true
	case u.matmul:
		// A prologue repeats its work for each tile. The epilogue of the kernel
		// that computes the loads would do it once.
		return computed || large > 1 || e.cost > cheapCost
	case u.repeated:
		return e.cost > cheapCost || e.cost > 1 && len(e.loads) > 0
	case u.count > 1:
		return large > 1 || e.cost > duplicateCost
	}
	return large > 1 && far
}

func (p *planner) uses() []use {
	uses := make([]use, len(p.nodes))
	for _, n := range p.Roots() {
		uses[withoutReshapes(n).ID] = use{count: 1, memory: true}
	}
	for _, n := range slices.Backward(p.nodes) {
		for i, in := range n.In {
			by := use{count: 1, last: n.ID, matmul: n.Op == ir.MatMul}
			switch {
			case n.IsView() && !padsForMatMul(n, uses[n.ID]):
				by = uses[n.ID]
				by.repeated = by.repeated || n.Op != ir.Pad && n.Len() > in.Len()
				by.memory = n.Op.Separates() || by.memory && n.Op != ir.Pad && !by.repeated
			case n.Op.Class() == ir.Tuple, n.IsCollective(), n.Op == ir.Dequantize, n.IsConvolution(), n.Op == ir.Fourier, i == 0 && (isUpdate(n) || n.Op == ir.Gather || n.Op == ir.SliceAt):
				by.memory = true
			}
			u := &uses[in.ID]
			*u = use{u.count + by.count, max(u.last, by.last), u.repeated || by.repeated, u.matmul || by.matmul, u.memory || by.memory}
		}
	}
	return uses
}

// withoutReshapes returns the node whose elements, in memory, are n's.
func withoutReshapes(n *ir.Node) *ir.Node {
	for n.Op == ir.Reshape {
		n = n.In[0]
	}
	return n
}
