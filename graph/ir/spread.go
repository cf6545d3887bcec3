package ir

import "slices"

// Spread puts step−1 zeros after each element along an axis.
func (n *Node) Spread(axis, step int) *Node {
	apart := slices.Insert(slices.Clone(n.Shape), axis+1, 1)
	return n.Reshape(apart...).Pad(axis+1, 0, step-1).Reshape(n.Shape.With(axis, n.Shape[axis]*step)...)
}

// Placed returns n from start, which may be negative, along an axis of some
// size: cut where it does not fit, and with zeros where it does not reach.
func (n *Node) Placed(axis, start, size int) *Node {
	first := min(max(-start, 0), n.Shape[axis])
	before := min(max(start, 0), size)
	count := min(n.Shape[axis]-first, size-before)
	return n.Slice(axis, first, 1, count).Pad(axis, before, size-before-count)
}
