package ir

// This file has what a node may refer to besides its operands. It refers to one
// such thing at most, which [Node.With] copies.

// Stored is the elements of a Data node.
type Stored interface {
	// Host returns them if they are in Go memory, and otherwise nil.
	Host() []byte
}

// Bytes is elements in Go memory. A pointer to it is a Stored.
type Bytes []byte

// NewBytes returns zeros that are aligned for elements of any type.
func NewBytes(n int) Bytes { return make(Bytes, n, (n+7)&^7) }

// Host returns the elements.
func (b *Bytes) Host() []byte { return *b }

// Stored returns the elements of a Data node, and nil for any other.
func (n *Node) Stored() Stored {
	data, _ := n.ref.(Stored)
	return data
}

// SetStored gives its elements to a Data node that nothing shares yet.
func (n *Node) SetStored(data Stored) { n.ref = data }

// CheckSite returns the site that the error of a Check names. It is nil if that
// is unknown, and for any other node.
func (n *Node) CheckSite() *Site {
	site, _ := n.ref.(*Site)
	return site
}

// SetCheckSite gives its site to a Check that nothing shares yet.
func (n *Node) SetCheckSite(site *Site) { n.ref = site }

// Callee is the compiled function that a Call runs.
type Callee interface {
	// Params returns the nodes of its graph that stand for the call's operands.
	Params() []*Node
}

// Callee returns the function of a Call, and nil for any other node.
func (n *Node) Callee() Callee {
	callee, _ := n.ref.(Callee)
	return callee
}

// Inner returns the callee's node whose value a Result of a Call is.
func (n *Node) Inner() *Node { return n.ref.(*Node) }

// Rule returns the gradient rule of a Custom. Its type is package tensor's.
func (n *Node) Rule() any { return n.ref }

// Owner returns what [Node.SetOwner] was given. Callers test for their own type.
func (n *Node) Owner() any { return n.ref }

// SetOwner tags a Param, a Stop or an alias with what recorded it, such as the
// variable whose value it is. The planner ignores the tag.
func (n *Node) SetOwner(owner any) { n.ref = owner }
