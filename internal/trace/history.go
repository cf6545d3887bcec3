package trace

import (
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/exec"
)

// A tensor's history is the nodes that it was computed from. It has two uses:
// to compute a value that is not at hand, and to take a gradient. A gradient
// can only be by a variable or by a tensor that the program still has. So where
// a node is on no path between such a one and a tensor in use, its value can
// take the place of its history. That is a cut, and it keeps a loop's memory flat.
//
// Only the collector knows which tensors a program still has, so it is run before
// a cut, and a cut is tried only when the history has grown by historySlack.
const historySlack = 16 << 20

func historyOf(roots []*ir.Node) []*ir.Node {
	return ir.Reach(roots, func(n *ir.Node) []*ir.Node { return n.In })
}

// weigh returns the bytes that some nodes hold on to.
func weigh(nodes []*ir.Node) (bytes int) {
	for _, n := range nodes {
		if bytes += nodeBytes; n.Op == ir.Data {
			bytes += n.Bytes()
		}
	}
	return bytes
}

// chooseCuts returns where to cut the history of the nodes in use, or nil if
// the values would take over half as much memory as what they replace. A
// gradient may be asked for by each target.
func chooseCuts(inUse, history []*ir.Node, target, mayCut func(*ir.Node) bool) (cuts []*ir.Node) {
	afterTarget := make(map[*ir.Node]bool)
	for _, n := range history {
		afterTarget[n] = slices.ContainsFunc(n.Differentiable(), func(in *ir.Node) bool { return afterTarget[in] || target(in) })
	}
	beforeUse := setOf(ir.Reach(inUse, (*ir.Node).Differentiable))
	values := 0
	left := ir.Reach(inUse, func(n *ir.Node) []*ir.Node {
		if afterTarget[n] && beforeUse[n] || !holdsMemory(n) || n.In == nil || !mayCut(n) {
			return n.In
		}
		cuts, values = append(cuts, n), values+n.Bytes()
		return nil
	})
	if 2*values > weigh(history)-weigh(left) {
		return nil
	}
	return cuts
}

// cutTo makes n a node with the same ID that only has a value. It takes over a
// reference to that, which lasts until the node is collected.
func cutTo(n *ir.Node, value *exec.Blob) {
	data := ir.NewData(n.DType, n.Shape, value)
	data.ID = -data.ID // an operand's is lower than its user's
	n.Become(data.Mark(ir.Stop))
}
