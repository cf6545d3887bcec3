package ir

import "encoding/binary"

// AppendInts adds a list to a key, in a way that no other list has.
func AppendInts(key []byte, ints ...int) []byte {
	key = binary.AppendUvarint(key, uint64(len(ints)))
	for _, v := range ints {
		key = binary.AppendVarint(key, int64(v))
	}
	return key
}

// AppendOp adds to a key all of n but its operands and what it refers to.
func (n *Node) AppendOp(key []byte) []byte {
	key = binary.AppendVarint(append(key, byte(n.Op), byte(n.DType)), int64(n.Value))
	return AppendInts(AppendInts(key, n.Shape...), n.Ints...)
}

// Key returns bytes that are equal for two graphs only if one plan serves both,
// and the number of nodes. Every Data node must be a parameter.
func (g *Graph) Key() (key []byte, count int) {
	params, nodes := g.ParamIndex(), g.Nodes()
	index := make(map[*Node]int, len(nodes))
	recalls := make(map[int]int) // each recomputation has a new number
	for i, n := range nodes {
		index[n] = i
		if p, ok := params[n]; ok {
			key = AppendInts(AppendInts(append(key, byte(Param), byte(n.DType)), n.Shape...), p)
			continue
		}
		if n.Op == Recall {
			if _, ok := recalls[n.Ints[0]]; !ok {
				recalls[n.Ints[0]] = len(recalls)
			}
			key = AppendInts(append(key, byte(Recall)), recalls[n.Ints[0]], index[n.In[0]])
			continue
		}
		key = AppendInts(n.AppendOp(key), len(n.Operands()))
		for _, in := range n.Operands() {
			key = AppendInts(key, index[in])
		}
		if site := n.CheckSite(); site != nil { // the plan's errors name it
			for _, text := range [...]string{site.Place, site.Name, site.Op, site.What} {
				key = append(AppendInts(key, len(text)), text...)
			}
		}
	}
	for _, n := range g.Results {
		key = AppendInts(append(key, byte(Invalid)), index[n])
	}
	for _, w := range g.Writes {
		key = AppendInts(append(key, byte(Invalid)), w.Param, index[w.Value])
	}
	return key, len(nodes)
}
