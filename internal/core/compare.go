package core

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/reprise/reprise/internal/ir"
)

// Differs returns an error that names the first line at which a later trace of
// the same function does something else. It is nil if none does.
func (t *Trace) Differs(later *Trace) error {
	was, now := t.whole(), later.whole()
	before, after := operandsFirst(was), operandsFirst(now)
	match := make(map[*ir.Node]*ir.Node)
	same := func(a, b *ir.Node) bool { return match[a] == b }
	for i := range min(len(was.Params), len(now.Params)) {
		match[was.Params[i]] = now.Params[i]
	}
	for i, n := range after {
		if i == len(before) || !sameOp(before[i], n) || !slices.EqualFunc(before[i].Operands(), n.Operands(), same) {
			return changedAt(after[i:], describeChange(before[min(i, len(before)):], n))
		}
		match[before[i]] = n
	}
	sameVariable := func(a, b tracedVariable) bool { return a.closedOver == b.closedOver && a.position == b.position }
	if !slices.EqualFunc(was.Roots(), now.Roots(), same) || !slices.EqualFunc(t.variables, later.variables, sameVariable) {
		return changedAt(now.Roots(), "it uses other variables, or has other results")
	}
	return nil
}

// operandsFirst returns the nodes that g computes, in an order that depends on
// its structure and not on when each was made.
func operandsFirst(g *ir.Graph) []*ir.Node {
	var order []*ir.Node
	seen := make(map[*ir.Node]bool)
	for _, root := range g.Roots() {
		ir.PostOrder(root, func(n *ir.Node) bool { return seen[n] || n.Op == ir.Param }, func(n *ir.Node) {
			seen[n], order = true, append(order, n)
		})
	}
	return order
}

func sameOp(a, b *ir.Node) bool {
	if a.Op != b.Op || a.DType != b.DType || !a.Shape.Equal(b.Shape) || a.Value != b.Value {
		return false
	}
	if a.Op == ir.Data {
		x, y := a.Ref.(*Blob), b.Ref.(*Blob)
		return x == y || x.mem == nil && y.mem == nil && bytes.Equal(x.host, y.host)
	}
	return a.Op == ir.Recall || slices.Equal(a.Ints, b.Ints) // a recomputation's number is new each time
}

func describeChange(before []*ir.Node, n *ir.Node) string {
	switch {
	case len(before) == 0 || before[0].Op != n.Op:
		return fmt.Sprintf("it has a new op, %v", n.Op)
	case n.Op == ir.Const && before[0].Value != n.Value:
		return fmt.Sprintf("a number was %s and is now %s", before[0].DType.Format(before[0].Value), n.DType.Format(n.Value))
	case n.Op == ir.Data:
		return "a tensor that it closes over has other values"
	}
	return fmt.Sprintf("%v has other operands", n.Op)
}

// changedAt blames the first node with a known line that is, or uses, nodes[0].
func changedAt(nodes []*ir.Node, change string) error {
	err := &Error{Op: "Verify", Err: errors.New("the function no longer does what was compiled: " + change +
		"; what varies between calls must be an input or a variable")}
	affected := make(map[*ir.Node]bool)
	for i, n := range nodes {
		affected[n] = i == 0 || slices.ContainsFunc(n.In, func(in *ir.Node) bool { return affected[in] })
		if affected[n] && n.Site != nil {
			err.Position = n.Site.Position()
			break
		}
	}
	return err
}
