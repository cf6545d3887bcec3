package graph

import (
	"encoding/binary"

	"github.com/reprise/reprise/internal/ir"
)

// cse makes one node of those that do the same to the same operands. A
// recomputation starts from Recall nodes, so it never equals its original.
func cse(p *program) error {
	first := make(map[string]*ir.Node, len(p.nodes))
	data := make(map[any]int)
	var key []byte
	p.rewrite(func(n *ir.Node) *ir.Node {
		if n.Op == ir.Param {
			return n
		}
		key = append(key[:0], byte(n.Op), byte(n.DType))
		key = binary.AppendVarint(key, int64(n.Value))
		key = appendInts(appendInts(key, n.Shape...), n.Ints...)
		for _, in := range n.In {
			key = appendInts(key, in.ID)
		}
		if n.Op == ir.Data {
			if _, ok := data[n.Ref]; !ok {
				data[n.Ref] = len(data)
			}
			key = appendInts(key, data[n.Ref])
		}
		if same, ok := first[string(key)]; ok {
			return same
		}
		first[string(key)] = n
		return n
	})
	return nil
}

// appendInts adds a list to a key, in a way that no other list has.
func appendInts(key []byte, ints ...int) []byte {
	key = binary.AppendUvarint(key, uint64(len(ints)))
	for _, v := range ints {
		key = binary.AppendVarint(key, int64(v))
	}
	return key
}
