package kernel

import (
	"errors"
	"fmt"
	"slices"

	"github.com/reprise/reprise/graph/ir"
)

// Range returns the least and the greatest value of a over the kernel's points.
func (k *Kernel) Range(a Affine) (lo, hi int) {
	lo, hi = a.Offset, a.Offset
	for i, stride := range a.Strides {
		span := stride * (k.Dims[i].Size - 1)
		lo, hi = lo+min(span, 0), hi+max(span, 0)
	}
	return lo, hi
}

// SeveralPasses reports whether k is a Reduce that does more than independent
// reductions: it stores along K, or reduces what depends on a reduction.
func (k *Kernel) SeveralPasses() bool {
	if k.Kind != Reduce {
		return false
	}
	reduced := make([]bool, len(k.Values))
	for i := range k.Values {
		v := &k.Values[i]
		reduced[i] = slices.ContainsFunc(v.Inputs(), func(in int) bool { return reduced[in] })
		if v.Op.Class() == ir.Reduction {
			if reduced[i] {
				return true
			}
			reduced[i] = true
		}
	}
	return slices.ContainsFunc(k.Stores, func(s Store) bool { return k.Moves(s.Index, K) })
}

// Verify checks what a backend may assume of k.
func (k *Kernel) Verify() error {
	for i, d := range k.Dims {
		if d.Size < 2 || i > 0 && d.Role < k.Dims[i-1].Role {
			return fmt.Errorf("dimension %d is too small or out of order", i)
		}
	}
	for i := range k.Values {
		v := &k.Values[i]
		if slices.ContainsFunc(v.Inputs(), func(in int) bool { return in >= i }) {
			return fmt.Errorf("v%d comes before an input", i)
		}
		moves := v.Op == ir.Load || v.Op == ir.Const || v.Op == ir.Cast || v.Op == ir.Bitcast || v.Op == ir.Where
		if !moves && v.DType != v.DType.Wide() {
			return fmt.Errorf("v%d computes in a narrow type", i)
		}
		if v.Op == ir.Load && (!k.within(v.Access, v.DType) || !k.Operands[v.Operand].Read) {
			return fmt.Errorf("v%d does not fit its operand", i)
		}
		if slices.ContainsFunc(v.Planes(), func(plane int) bool { return !k.Operands[plane].Read || k.Operands[plane].Write }) {
			return fmt.Errorf("v%d has a plane that is not an input", i)
		}
		if v.Op == ir.MatMul && (k.Varying(Col)[v.Args[0]] || k.Varying(Row)[v.Args[1]]) {
			return errors.New("a matmul's left operand varies along Col, or its right along Row")
		}
		if v.Op == ir.MatMul && k.Integer && (!k.BlocksAlong(&k.Values[v.Args[0]], K) || !k.BlocksAlong(&k.Values[v.Args[1]], K)) {
			return errors.New("an operand of an integer matmul is not whole blocks")
		}
	}
	varies := k.Varying(K)
	for i, s := range k.Stores {
		if !k.within(s.Access, k.Values[s.Value].DType) || !k.Operands[s.Operand].Write {
			return fmt.Errorf("store %d does not fit its operand", i)
		}
		if (k.Kind == Reduce || k.Kind == MatMul) && varies[s.Value] && !k.Moves(s.Index, K) {
			return fmt.Errorf("store %d puts many values in one place", i)
		}
	}
	return nil
}

func (k *Kernel) within(a Access, dt ir.DType) bool {
	lo, hi := k.Range(a.Index)
	hi += a.Dynamic.Stride * max(a.Dynamic.Limit-1, 0)
	o := k.Operands[a.Operand]
	return o.DType == dt && len(a.Index.Strides) == len(k.Dims) && (a.Bounds != nil || lo >= 0 && hi < o.Len)
}
