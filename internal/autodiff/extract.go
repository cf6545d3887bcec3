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
	back := Backward{Params: slices.Clone(seeds)}
	copies := make(map[*ir.Node]*ir.Node)
	for _, seed := range seeds {
		copies[seed] = seed
	}
	for _, n := range ir.Reach(withoutNil(grads), func(n *ir.Node) []*ir.Node {
		if saves(n) || n.ID < function {
			return nil
		}
		return n.In
	}) {
		switch {
		case copies[n] != nil:
		case saves(n):
			copies[n] = ir.NewParam(n.DType, n.Shape)
			back.Saved, back.Params = append(back.Saved, n), append(back.Params, copies[n])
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
	back.Roots = withoutNil(back.Grads)
	return back
}

func withoutNil(nodes []*ir.Node) []*ir.Node {
	return slices.DeleteFunc(slices.Clone(nodes), func(n *ir.Node) bool { return n == nil })
}

// cheapToRepeat reports whether a backward block computes a forward node again,
// rather than have it saved: it takes next to no work, and no more memory.
func cheapToRepeat(n *ir.Node) bool {
	if IsVariable(n) {
		return false // a gradient of the gradient must find it
	}
	if n.IsSeal() {
		return false // saving its operand would compute the definition, whose bits are not the kernel's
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
