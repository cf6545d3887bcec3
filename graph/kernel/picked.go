package kernel

import (
	"slices"

	"github.com/reprise/reprise/graph/ir"
)

// MatrixIndex returns a's Dynamic index if that only picks a matrix for each batch of
// a matmul, as a mixture of experts does, and otherwise nil. The index is then a plain
// Int32 Load, and a backend can treat it as part of where the batch's matrix starts.
func (k *Kernel) MatrixIndex(a *Access) *Value {
	if k.Kind != MatMul || a.Dynamic.Limit == 0 {
		return nil
	}
	index := &k.Values[a.Dynamic.Value]
	moves := func(role Role) bool { return k.Moves(index.Index, role) }
	if index.Op != ir.Load || index.Bounds != nil || index.Dynamic.Limit > 0 || slices.ContainsFunc([]Role{Row, Col, K}, moves) {
		return nil
	}
	return index
}
