package conformance

import (
	"iter"
	"slices"

	"github.com/reprise/reprise/graph/ir"
)

// MatMuls yields, with their names, the cases of [Run] that have a matmul,
// for a device with several GEMM families.
func MatMuls() iter.Seq2[string, *Case] {
	return func(yield func(string, *Case) bool) {
		for _, tc := range cases {
			c := NewCase(1)
			tc.build(c)
			multiplies := slices.ContainsFunc(c.Nodes(), func(n *ir.Node) bool { return n.Op == ir.MatMul })
			if multiplies && !yield(tc.name, c) {
				return
			}
		}
	}
}
