// Package ir is the graph that tensor ops record and that the planner reads.
//
// There is one type of node. Its builders trust their arguments, which package
// tensor has checked; [Graph.Verify] states what they must be.
package ir

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
)

// MaxElements is the most elements in a node, so that an index fits an Int32.
const MaxElements = math.MaxInt32

// Shape is the size of each axis. A node's is never changed, so nodes share them.
type Shape []int

// Len returns the number of elements.
func (s Shape) Len() int {
	n := 1
	for _, d := range s {
		n *= d
	}
	return n
}

// Equal reports whether two shapes are the same.
func (s Shape) Equal(t Shape) bool { return slices.Equal(s, t) }

// With returns s with another size along one axis.
func (s Shape) With(axis, size int) Shape {
	t := slices.Clone(s)
	t[axis] = size
	return t
}

// Strides returns the row-major distance between neighbours along each axis.
func (s Shape) Strides() []int {
	strides := make([]int, len(s))
	step := 1
	for i := len(s) - 1; i >= 0; i-- {
		strides[i] = step
		step *= s[i]
	}
	return strides
}

func (s Shape) String() string { return fmt.Sprint([]int(s)) }

// Node is one op applied to earlier nodes.
type Node struct {
	Op    Op
	DType DType
	Shape Shape
	In    []*Node
	Value Scalar

	// Ints is the op's settings, laid out as its comment says. Builders set them,
	// and the accessors in settings.go read them. Only the exported file's format,
	// which stores them as they are, uses this field from outside.
	Ints []int
	ref  any // see refs.go

	// ID grows with each node made, so it is a dependency order, and the order
	// in which the program was written. The planner renumbers its own copies.
	// A copy that replaces a node, with some of its history dropped, shares its ID.
	ID int

	// Site is the user's op that made the node, if that was noted.
	Site *Site

	// Memo is what is known of a free tensor's node, such as its value.
	Memo atomic.Value
}

var lastID atomic.Int64

// NextID returns a number above the ID of every node so far, and below the rest.
func NextID() int { return int(lastID.Add(1)) }

// New returns the newest node.
func New(op Op, dt DType, shape Shape, in []*Node, ints ...int) *Node {
	return &Node{Op: op, DType: dt, Shape: shape, In: in, Ints: ints, ID: NextID()}
}

// With returns a new node that does what n does to other operands.
func (n *Node) With(in []*Node) *Node {
	m := New(n.Op, n.DType, n.Shape, in, n.Ints...)
	m.Value, m.ref, m.Site = n.Value, n.ref, n.Site
	return m
}

// WithType is With, for operands and a result of another type.
func (n *Node) WithType(dt DType, in []*Node) *Node {
	m := n.With(in)
	m.DType = dt
	return m
}

// Become changes n, in place, to compute its value as m does. It keeps its
// type, shape, ID and site.
func (n *Node) Become(m *Node) {
	n.Op, n.In, n.Ints, n.Value, n.ref = m.Op, m.In, m.Ints, m.Value, m.ref
}

// Len returns the number of elements.
func (n *Node) Len() int { return n.Shape.Len() }

// Bytes returns the size of the elements.
func (n *Node) Bytes() int { return n.Len() * n.DType.Size() }

// Operands returns the nodes that n's value is computed from: In, less those
// that only its gradient uses.
func (n *Node) Operands() []*Node {
	switch n.Op {
	case Custom:
		return n.In[:1]
	case Call:
		return n.In[:n.Ints[1]]
	}
	return n.In
}

// Differentiable returns the operands that a gradient of n may flow to.
func (n *Node) Differentiable() []*Node {
	switch {
	case n.Op == Stop || !n.DType.IsFloat():
		return nil
	case n.Op == Custom:
		return n.In[1:]
	}
	return n.In
}

// Reach returns the roots and every node that edges leads to, in order of ID.
func Reach(roots []*Node, edges func(*Node) []*Node) []*Node {
	seen := make(map[*Node]struct{})
	var found []*Node
	visit := func(nodes []*Node) {
		for _, n := range nodes {
			if _, ok := seen[n]; !ok {
				seen[n] = struct{}{}
				found = append(found, n)
			}
		}
	}
	visit(roots)
	for i := 0; i < len(found); i++ { //nolint:intrange // visit adds to found
		visit(edges(found[i]))
	}
	slices.SortFunc(found, func(a, b *Node) int { return cmp.Compare(a.ID, b.ID) })
	return found
}

// PostOrder visits root and what it is computed from, operands first, but for
// the nodes that are done. Visiting a node must make it done. It does not
// recurse, since a graph may be a million nodes deep.
func PostOrder(root *Node, done func(*Node) bool, visit func(*Node)) {
	type entry struct {
		node *Node
		next int // operand
	}
	if done(root) {
		return
	}
	for stack := append(make([]entry, 0, 8), entry{node: root}); len(stack) > 0; {
		top := &stack[len(stack)-1]
		operands := top.node.Operands()
		if top.next == len(operands) {
			visit(top.node)
			stack = stack[:len(stack)-1]
			continue
		}
		if top.next++; !done(operands[top.next-1]) {
			stack = append(stack, entry{node: operands[top.next-1]})
		}
	}
}

// IsView reports whether n is only a way to index its operand.
func (n *Node) IsView() bool { return n.Op.Class() == View || n.Op.Separates() }

// Alias returns a new node with n's value, for a gradient to tell apart from n.
func (n *Node) Alias() *Node { return n.derive(Reshape, n.Shape) }
