package autodiff

import (
	"slices"

	"github.com/reprise/reprise/graph/ir"
)

// Backward is a gradient as a graph of its own.
type Backward struct {
	Params []*ir.Node // the seeds, and then one for each of Saved
	Saved  []*ir.Node // the forward nodes whose values it needs
	Grads  []*ir.Node // the copy of each gradient; nil where there is none
	Roots  []*ir.Node // those that are not nil
}

// Extract copies the nodes of some gradients, with a parameter for each forward
// value that they use. The forward function began at the ID function, and older
// nodes are shared. The gradients began at the ID gradient, with their seeds.
func Extract(grads, seeds []*ir.Node, function, gradient int) Backward {
	saves := func(n *ir.Node) bool {
		// A rule may pick a result out of a forward node that has several.
		return n.ID >= function && (n.ID < gradient && !cheapToRepeat(n) || n.Op == ir.Result && n.In[0].ID < gradient)
	}
	var back Backward
	copies := make(map[*ir.Node]*ir.Node)
	params := slices.Clone(seeds)
	for _, seed := range seeds {
		copies[seed] = seed
	}
	roots := slices.DeleteFunc(slices.Clone(grads), func(n *ir.Node) bool { return n == nil })
	for _, n := range ir.Reach(roots, func(n *ir.Node) []*ir.Node {
		if saves(n) || n.ID < function {
			return nil
		}
		return n.In
	}) {
		switch {
		case copies[n] != nil:
		case saves(n):
			copies[n] = ir.NewParam(n.DType, n.Shape)
			back.Saved, params = append(back.Saved, n), append(params, copies[n])
		case n.ID < function:
			copies[n] = n
		default:
			var in []*ir.Node
			for _, x := range n.In {
				in = append(in, copies[x])
			}
			copies[n] = n.With(in)
		}
	}
	for _, g := range grads {
		back.Grads = append(back.Grads, copies[g])
	}
	for i, n := range roots {
		roots[i] = copies[n]
	}
	back.Params, back.Roots = params, roots
	return back
}

// cheapToRepeat reports whether a backward block computes a forward node again,
// rather than have it saved: it takes next to no work, and no more memory.
func cheapToRepeat(n *ir.Node) bool {
	if IsVariable(n) {
		return false // a gradient of the gradient must find it
	}
	if n.Op.Class() != ir.Elementwise {
		return n.IsView() || n.Op == ir.Stop || n.Op == ir.Dequantize || n.Op == ir.Check || n.Op.Class() == ir.Leaf && n.Op != ir.Param
	}
	large := 0
	for _, in := range n.In {
		if in.Op != ir.Broadcast && in.Op != ir.Const {
			large += in.Bytes()
		}
	}
	return n.Op.Cost() == 1 && large <= n.Bytes()
}
