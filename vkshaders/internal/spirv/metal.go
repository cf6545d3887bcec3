package spirv

import "math"

// MoltenVK has SPIRV-Cross translate each shader to Metal. That makes a call to
// an unoptimised function of every OpUMulExtended, and of every OpFAdd, OpFSub and
// OpFMul that is decorated NoContraction. This file has the same results without them.

// asFma returns a float sum, difference or product as a multiply-add that rounds
// to the same bits. Its third operand is opaque, or the compiler would turn it
// back into an instruction that it may contract and reassociate.
func asFma(op uint32, x, y Value) Value {
	b := x.b
	switch op {
	case opFAdd:
		return y.MulAdd(b.Float(1).Opaque(), x)
	case opFSub:
		return y.MulAdd(b.Float(-1).Opaque(), x)
	}
	return x.MulAdd(y, b.Float(math.Copysign(0, -1)).Opaque())
}

// highProduct returns the high word of x · y, from products of 16-bit halves.
func highProduct(x, y Value) Value {
	const half = 1<<16 - 1
	x0, x1, y0, y1 := x.And(half), x.Shr(16), y.And(half), y.Shr(16)
	first := x1.MulAdd(y0, x0.Mul(y0).Shr(16))
	second := x0.MulAdd(y1, first.And(half))
	return x1.MulAdd(y1, first.Shr(16)).Add(second.Shr(16))
}
