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
	draw := drawFor(k, operand, rng)
	data := ir.NewBytes(o.Bytes())
	for i := range min(o.Len, period) {
		o.DType.Put(data, i, o.DType.Scalar(draw()))
	}
	for filled := period * o.DType.Size(); filled < len(data); {
		filled += copy(data[filled:], data[:filled])
	}
	return data
}

// drawFor returns how to draw an operand's elements, one after another.
func drawFor(k *kernel.Kernel, operand int, rng *rand.Rand) func() float64 {
	if k.Attention != nil {
		if draw := attentionDraw(k, operand, rng); draw != nil {
			return draw
		}
	}
	positive, limit := usesOf(k, operand)
	switch dt := k.Operands[operand].DType; {
	case dt.IsFloat():
		return func() float64 { return fraction(rng, positive) }
	case dt == ir.Bool: // a mask that is mostly false would hide the rest
		drawn := 0
		return func() float64 { drawn++; return float64(ir.Flag(drawn == 1 || rng.IntN(4) > 0)) }
	case limit > 0:
		return func() float64 { return float64(rng.IntN(limit)) }
	}
	// These may be packed fields, of which every bit counts. Floats among them,
	// such as scales, lose their exponent's top bit, which leaves them below 2.
	mask := ^uint32(0)
	if holdsFloats(k, operand) {
		mask = 0xbfbfbfbf
	}
	dt := k.Operands[operand].DType
	return func() float64 { return dt.Float64(dt.Wrap(ir.Scalar(int32(rng.Uint32() & mask)))) }
}

// fraction returns a multiple of 1/64 between −1 and 1, other than 0.
func fraction(rng *rand.Rand, positive bool) float64 {
	v := float64(1+rng.IntN(63)) / 64
	if !positive && rng.IntN(2) == 0 {
		return -v
	}
	return v
}

// holdsFloats reports whether a quantised format reads floats from an operand.
func holdsFloats(k *kernel.Kernel, operand int) bool {
	loadsFloats := func(v kernel.Value) bool { return v.Reads(operand) && v.DType.IsFloat() }
	return slices.ContainsFunc(k.Values, func(v kernel.Value) bool {
		return v.Op == ir.Dequantize && slices.ContainsFunc(k.PlainDecoder(&v), loadsFloats)
	})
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
