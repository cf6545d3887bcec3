// Package sample makes test data for a kernel, and compares what two configs
// of the kernel make of it.
package sample

import (
	"bytes"
	"math/rand/v2"
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
)

// period is the number of elements after which data repeats. It is prime, so
// that no wrong stride or offset is likely to land on the same values.
const period = 65521

// Rubbish returns bytes that are a huge number in any type of float.
func Rubbish(n int) []byte { return bytes.Repeat([]byte{0x7b}, n) }

// Operand returns the contents of one of a kernel's operands before it runs,
// which are the same every time. One that is not read holds Rubbish.
//
// Floats are multiples of 1/64 between −1 and 1, other than 0. Every type holds
// them, and sums of their products are exact in any order.
func Operand(k *kernel.Kernel, operand int) []byte {
	o := k.Operands[operand]
	if !o.Read {
		return Rubbish(o.Bytes())
	}
	rng := rand.New(rand.NewPCG(uint64(operand), uint64(o.Len)))
	positive, limit := usesOf(k, operand)
	data := ir.NewBytes(o.Bytes())
	for i := range min(o.Len, period) {
		var v float64
		switch {
		case o.DType.IsFloat():
			if v = float64(1+rng.IntN(63)) / 64; !positive && rng.IntN(2) == 0 {
				v = -v
			}
		case o.DType == ir.Bool: // a mask that is mostly false would hide the rest
			if i == 0 || rng.IntN(4) > 0 {
				v = 1
			}
		case k.Attention != nil: // a length, or an offset
			v = float64(k.Attention.Keys - rng.IntN(k.Attention.Keys/4+1))
		case limit > 0:
			v = float64(rng.IntN(limit))
		case o.DType == ir.Uint8:
			v = float64(rng.IntN(256))
		default: // perhaps packed fields, of which every bit counts
			v = float64(int32(rng.Uint32()))
		}
		o.DType.Put(data, i, o.DType.Scalar(v))
	}
	for filled := period * o.DType.Size(); filled < len(data); {
		filled += copy(data[filled:], data[:filled])
	}
	return data
}

// usesOf reports whether an operand should be positive, since it reaches an op
// that has no value below 0, and the limit of the index that it becomes, if any.
// What passes through a matmul is not followed.
func usesOf(k *kernel.Kernel, operand int) (positive bool, limit int) {
	reaches := make([]bool, len(k.Values))
	for i, v := range k.Values {
		if v.Op == ir.Load || v.Op == ir.Dequantize {
			if v.Dynamic.Limit > 0 && reaches[v.Dynamic.Value] {
				limit = max(limit, v.Dynamic.Limit)
			}
			reaches[i] = v.Reads(operand)
			continue
		}
		reaches[i] = v.Op != ir.MatMul && slices.ContainsFunc(v.Args, func(arg int) bool { return reaches[arg] })
		positive = positive || reaches[i] && (v.Op == ir.Sqrt || v.Op == ir.Log || v.Op == ir.Log1p || v.Op == ir.Pow)
	}
	return positive, limit
}
