package arith

import "github.com/reprise/reprise/vkshaders/internal/spirv"

func neg32(x value) value          { return x.Builder().Uint(0).Sub(x) }
func abs32(x value) value          { return x.SignedLess(0).Select(neg32(x), x) }
func lessEqual32(x, y value) value { return y.SignedLess(x).Not() }
func rem32(x, y value) value       { return x.Sub(div32(x, y).Mul(y)) }

// div32 divides magnitudes, since signed division is undefined on overflow.
func div32(x, y value) value {
	byZero := y.Equal(0)
	q := abs32(x).Div(byZero.Select(1, abs32(y)))
	return byZero.Select(0, x.Xor(y).SignedLess(0).Select(neg32(q), q))
}

// field is two shifts, since OpBitFieldSExtract is undefined past the word's end.
func field(word, position, width value) value {
	rest := word.Builder().Uint(32).Sub(width)
	return word.Shl(rest.Sub(position).And(31)).SignedShr(rest.And(31))
}

// Vulkan leaves a shift of 32 or more undefined, so none below is.

func shl32(x, n value) value { return n.Less(32).Select(x.Shl(n.And(31)), 0) }
func shr32(x, n value) value { return x.SignedShr(n.Min(31)) }

// count64 returns the count of a 64-bit shift in one word, as at most 64.
func count64(n value) value { return n.At(1).Equal(0).Select(n.At(0).Min(64), 64) }

func shl64(x, by value) value {
	n := count64(by)
	bits, short := n.And(31), n.Less(32)
	low := x.At(0).Shl(bits)
	high := x.At(1).Shl(bits).Or(x.At(0).Shr(1).Shr(bits.Xor(31)))
	return spirv.Vector(short.Select(low, 0), short.Select(high, n.Less(64).Select(low, 0)))
}

func shr64(x, by value) value {
	n := count64(by).Min(63)
	bits, short := n.And(31), n.Less(32)
	low := x.At(0).Shr(bits).Or(x.At(1).Shl(1).Shl(bits.Xor(31)))
	high := x.At(1).SignedShr(bits)
	return spirv.Vector(short.Select(low, high), short.Select(high, x.At(1).SignedShr(31)))
}

func wordwise(method func(value, spirv.Operand) value) func(x, y value) value {
	return func(x, y value) value { return spirv.Vector(method(x.At(0), y.At(0)), method(x.At(1), y.At(1))) }
}

func add64(x, y value) value {
	low := x.At(0).Add(y.At(0))
	return spirv.Vector(low, x.At(1).Add(y.At(1)).Add(low.Less(x.At(0)).Select(1, 0)))
}

func sub64(x, y value) value {
	borrow := x.At(0).Less(y.At(0)).Select(1, 0)
	return spirv.Vector(x.At(0).Sub(y.At(0)), x.At(1).Sub(y.At(1)).Sub(borrow))
}

func mul64(x, y value) value {
	high, low := x.At(0).MulWide(y.At(0))
	return spirv.Vector(low, x.At(0).MulAdd(y.At(1), x.At(1).MulAdd(y.At(0), high)))
}

func negative64(x value) value     { return x.At(1).SignedLess(0) }
func isZero64(x value) value       { return x.At(0).Or(x.At(1)).Equal(0) }
func neg64(x value) value          { return sub64(x.Builder().Zero(spirv.Uint2), x) }
func abs64(x value) value          { return negative64(x).Select(neg64(x), x) }
func less64(x, y value) value      { return Below(Rank(x), Rank(y)) }
func lessEqual64(x, y value) value { return less64(y, x).Not() }
func equal64(x, y value) value     { return x.At(0).Equal(y.At(0)).And(x.At(1).Equal(y.At(1))) }
func max64(x, y value) value       { return less64(x, y).Select(y, x) }
func min64(x, y value) value       { return less64(y, x).Select(y, x) }
func rem64(x, y value) value       { return sub64(x, mul64(div64(x, y), y)) }

// div64 has no loop, which would count against some drivers' cap on iterations.
// Each round takes off a float estimate of what is left of the quotient. That
// is never too large and has 18 good bits, so four rounds leave at most 1.
func div64(x, y value) value {
	b := x.Builder()
	approximate := func(v value) value { return v.At(1).ToFloat().MulAdd(0x1p32, v.At(0).ToFloat()) }
	one := spirv.Vector(b.Uint(1), b.Uint(0))
	q, rest, divisor := b.Zero(spirv.Uint2), abs64(x), isZero64(y).Select(one, abs64(y))
	inverse := b.Float(1 - 0x1p-19).Div(approximate(divisor))
	for range 4 {
		part := truncate64(approximate(rest).Mul(inverse))
		q, rest = add64(q, part), sub64(rest, mul64(part, divisor))
	}
	q = Below(rest, divisor).Select(q, add64(q, one))
	q = negative64(x).Xor(negative64(y)).Select(neg64(q), q)
	return isZero64(y).Select(b.Zero(spirv.Uint2), q)
}

// philox returns word index%4 of Philox4x32-10; see ir.Philox.
func philox(key, stream, index value) value {
	k0, k1 := key.At(0), key.At(1)
	c := [4]value{index.Shr(2), index.Builder().Uint(0), stream.At(0), stream.At(1)}
	for range 10 {
		high0, low0 := c[0].MulWide(uint32(0xd2511f53))
		high1, low1 := c[2].MulWide(uint32(0xcd9e8d57))
		c = [4]value{high1.Xor(c[1]).Xor(k0), low1, high0.Xor(c[3]).Xor(k1), low0}
		k0, k1 = k0.Add(uint32(0x9e3779b9)), k1.Add(uint32(0xbb67ae85))
	}
	even := index.And(1).Equal(0)
	return index.And(2).Equal(0).Select(even.Select(c[0], c[1]), even.Select(c[2], c[3]))
}
