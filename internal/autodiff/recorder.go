package autodiff

import "github.com/reprise/reprise/graph/ir"

// Recorder is the function body in which a gradient is being recorded.
type Recorder interface {
	// Rule records the gradients of the operands of a node with one result.
	Rule(Step)

	// CallGradient returns the gradient of each wanted operand of a Call node, given
	// those of some of its Result nodes. The node may be a recomputed copy.
	CallGradient(call *ir.Node, results, seeds []*ir.Node, wanted []bool) []*ir.Node

	// CallResult returns the one node that is the value of a block's node in a call.
	CallResult(call, inner *ir.Node) *ir.Node

	// Opaque reports whether the gradient stops at n.
	Opaque(n *ir.Node) bool

	// Site returns the site for the nodes of n's gradient, or nil for none.
	Site(n *ir.Node) *ir.Site

	// Recomputed notes that n, which is in a region, is computed again.
	Recomputed(region *Region, n *ir.Node)
}

// Step is what a gradient rule works with.
type Step struct {
	Node, Grad *ir.Node // a forward node, and its gradient

	// These are the values of Node and of its differentiable operands. Under a
	// checkpoint they are recomputed copies.
	Out *ir.Node
	In  []*ir.Node

	pass *backprop
}

// Wants reports whether the gradient of one of Node's operands is needed.
func (s Step) Wants(operand *ir.Node) bool { return s.pass.needed[operand] }

// Add adds to the gradient of one of Node's operands.
func (s Step) Add(operand, grad *ir.Node) { s.pass.add(operand, grad) }

// Slot is the Owner of each node that is a value of a variable.
type Slot interface{ HoldsVariable() }

// IsVariable reports whether n is one of the values of a variable.
func IsVariable(n *ir.Node) bool {
	_, ok := n.Owner().(Slot)
	return ok
}
