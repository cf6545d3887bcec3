package graph

import "github.com/reprise/reprise/graph/ir"

// cse makes one node of those that do the same to the same operands. A
// recomputation starts from Recall nodes, so it never equals its original.
func cse(p *planner) error {
	first := make(map[string]*ir.Node, len(p.nodes))
	data := make(map[any]int)
	var key []byte
	p.rewrite(func(n *ir.Node) *ir.Node {
		if n.Op == ir.Param {
			return n
		}
		key = n.AppendOp(key[:0])
		for _, in := range n.In {
			key = ir.AppendInts(key, in.ID)
		}
		if n.Op == ir.Data {
			if _, ok := data[n.Stored()]; !ok {
				data[n.Stored()] = len(data)
			}
			key = ir.AppendInts(key, data[n.Stored()])
		}
		if same, ok := first[string(key)]; ok {
			return same
		}
		first[string(key)] = n
		return n
	})
	return nil
}
