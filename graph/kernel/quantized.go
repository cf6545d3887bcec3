package kernel

import (
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/quant"
)

// Weights are what a Dequantize value picks from, as a Load does from an operand.
// Its Index and Dynamic count weights. It has no Bounds: where its index is not
// below Len, its result is not used, and no memory outside the planes may be read.
//
// A backend runs its own decoder for the format, or else [Kernel.PlainDecoder].
type Weights struct {
	Format   *quant.Format
	Len      int
	operands [quant.MaxPlanes]int
}

// Planes returns the operand that holds each plane of a Dequantize, and nil for
// any other value. The slice is part of v.
func (v *Value) Planes() []int {
	if v.Op != ir.Dequantize {
		return nil
	}
	return v.Weights.operands[:len(v.Weights.Format.Planes)]
}

// Reads reports whether v loads from an operand.
func (v *Value) Reads(operand int) bool {
	return v.Op == ir.Load && v.Operand == operand || slices.Contains(v.Planes(), operand)
}

// PlainDecoder returns the values that compute a Dequantize, numbered among
// themselves. The first stands for its index, which the backend supplies, and the
// last is the weight. Each load has only a Dynamic index, and may see its operand
// as an array of another type.
func (k *Kernel) PlainDecoder(v *Value) []Value {
	f := v.Weights.Format
	values := make([]Value, len(f.Steps()))
	for i, s := range f.Steps() {
		d := &values[i]
		d.Op, d.DType = ir.OpOf(s.Op), ir.DTypeOf(s.Type)
		if d.Op != ir.Load {
			d.Args, d.Const = s.Args, ir.Scalar(s.N)
			continue
		}
		bytes := v.Weights.Len / f.Block * f.Planes[s.N].PerBlock * ir.DTypeOf(f.Planes[s.N].Type).Size()
		d.Operand, d.Index.Strides = v.Planes()[s.N], make([]int, len(k.Dims))
		d.Dynamic = Dynamic{Value: s.Args[0], Stride: 1, Limit: bytes / d.DType.Size()}
	}
	return values
}

// Size returns the number of k's values, with each Dequantize as its plain decoder.
func (k *Kernel) Size() int {
	n := len(k.Values)
	for i := range k.Values {
		if v := &k.Values[i]; v.Op == ir.Dequantize {
			n += len(v.Weights.Format.Steps()) - 1
		}
	}
	return n
}

// BlocksAlong reports whether v is a Dequantize whose blocks run along a role,
// whole: each run of a block's length in the role's row-major index, from a
// multiple of that length, is one block in order. That role is K in a layer's
// matmul, and Row or Col in the gradient by its input. The only Dynamic index that
// it allows is a [Kernel.MatrixIndex].
func (k *Kernel) BlocksAlong(v *Value, role Role) bool {
	if v.Op != ir.Dequantize || v.Dynamic.Limit > 0 && (k.MatrixIndex(&v.Access) == nil || v.Dynamic.Stride%v.Weights.Format.Block != 0) {
		return false
	}
	// A block may span dimensions, if another access has cut the role finely.
	block, run := v.Weights.Format.Block, 1
	for i, stride := range slices.Backward(v.Index.Strides) {
		if k.Dims[i].Role == role && run%block != 0 {
			if stride != run {
				return false
			}
			run *= k.Dims[i].Size
		} else if stride%block != 0 {
			return false
		}
	}
	lo, hi := k.Range(v.Index)
	hi += v.Dynamic.Stride * max(v.Dynamic.Limit-1, 0)
	return run%block == 0 && v.Index.Offset%block == 0 && lo >= 0 && hi < v.Weights.Len
}
