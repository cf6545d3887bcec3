package ir

// A composite op is recorded as its definition in primitives, which every device
// runs, every exported file holds and gradients go through. The definition ends in a seal,
// by which the planner knows it again, for a device that has a kernel for the whole.

// sealed returns n as a Slice of a whole axis, which nothing else builds.
func (n *Node) sealed(axis int) *Node { return n.derive(Slice, n.Shape, axis, 0, 1) }

// IsSeal reports whether n ends the definition of a composite op. Its value is its operand's.
func (n *Node) IsSeal() bool {
	return n.Op == Slice && n.Start() == 0 && n.Step() == 1 && n.Shape.Equal(n.In[0].Shape)
}

// RunningProduct defines CumProd. Each round doubles the run that an element is the product
// of. Nothing is divided, so the gradient is right at zeros too.
func (n *Node) RunningProduct(axis int) *Node {
	for run, size := 1, n.Shape[axis]; run < size; run += min(run, size-run) {
		earlier := n.Slice(axis, 0, 1, size-run)
		inside := NewConst(Bool, earlier.Shape, 1).Pad(axis, run, 0)
		n = Apply(Mul, n, Apply(Where, inside, earlier.Pad(axis, run, 0), n.Like(1)))
	}
	return n.sealed(axis)
}

// LastPositions returns, for each of so many places along an axis, the last position at
// which the index n names it, or −1. The index is not empty.
func (n *Node) LastPositions(axis, places int) *Node {
	// Sorting is stable, so the winner is the last of each run of equal indices.
	order := n.ArgSort(axis, false)
	sorted := n.Gather(axis, order)
	next := sorted.Slice(axis, 1, 1, n.Shape[axis]-1).Concat(axis, NewConst(Int32, n.Shape.With(axis, 1), -1))
	winners := Apply(Where, Apply(Equal, sorted, next), n.Like(0), Apply(Add, order, n.Like(1)))
	return NewConst(Int32, n.Shape.With(axis, places), -1).ScatterAdd(axis, sorted, winners).sealed(axis)
}

// Overwritten defines ScatterLast, given the LastPositions of its index.
func (n *Node) Overwritten(axis int, last, u *Node) *Node {
	return Apply(Where, Apply(Equal, last, last.Like(-1)), n, u.Gather(axis, Apply(Max, last, last.Like(0)))).sealed(axis)
}
