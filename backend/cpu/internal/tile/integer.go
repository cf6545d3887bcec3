package tile

import (
	"math/bits"

	"github.com/reprise/reprise/graph/ir"
)

type (
	integer interface {
		int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64
	}
	number interface{ integer | float32 }
)

func integerFunctions[T int32 | int64]() map[ir.Op]function {
	return map[ir.Op]function{
		ir.Neg:       {vectors: unary(neg[T])},
		ir.Abs:       {vectors: unary(abs[T])},
		ir.Add:       {vectors: binary(add[T])},
		ir.Sub:       {vectors: binary(sub[T])},
		ir.Mul:       {vectors: binary(mul[T])},
		ir.Div:       {vectors: binary(div[T])},
		ir.Rem:       {vectors: binary(rem[T])},
		ir.Max:       {vectors: binary(greater[T])},
		ir.Min:       {vectors: binary(lesser[T])},
		ir.And:       {vectors: binary(and[T])},
		ir.Or:        {vectors: binary(or[T])},
		ir.Xor:       {vectors: binary(xor[T])},
		ir.Shl:       {vectors: binary(shl[T])},
		ir.Shr:       {vectors: binary(shr[T])},
		ir.Less:      {vectors: binary(less[T])},
		ir.LessEqual: {vectors: binary(lessEqual[T])},
		ir.Equal:     {vectors: binary(equal[T])},
		ir.Philox:    {vectors: ternary(philox)},
		ir.Field:     {vectors: ternary(field)},
	}
}

// each and zip are inlined together with f.
func each[D, A any](dst []D, a []A, f func(x A) D) {
	for i, x := range a[:len(dst)] {
		dst[i] = f(x)
	}
}

func zip[D, A any](dst []D, a, b []A, f func(x, y A) D) {
	b = b[:len(dst)]
	for i, x := range a[:len(dst)] {
		dst[i] = f(x, b[i])
	}
}

func bit(b bool) byte {
	if b {
		return 1
	}
	return 0
}

func not(dst, a []byte)                { each(dst, a, func(x byte) byte { return x ^ 1 }) }
func neg[T integer](dst, a []T)        { each(dst, a, func(x T) T { return -x }) }
func abs[T integer](dst, a []T)        { each(dst, a, func(x T) T { return max(x, -x) }) }
func add[T integer](dst, a, b []T)     { zip(dst, a, b, func(x, y T) T { return x + y }) }
func sub[T integer](dst, a, b []T)     { zip(dst, a, b, func(x, y T) T { return x - y }) }
func mul[T integer](dst, a, b []T)     { zip(dst, a, b, func(x, y T) T { return x * y }) }
func greater[T integer](dst, a, b []T) { zip(dst, a, b, func(x, y T) T { return max(x, y) }) }
func lesser[T integer](dst, a, b []T)  { zip(dst, a, b, func(x, y T) T { return min(x, y) }) }
func and[T integer](dst, a, b []T)     { zip(dst, a, b, func(x, y T) T { return x & y }) }
func or[T integer](dst, a, b []T)      { zip(dst, a, b, func(x, y T) T { return x | y }) }
func xor[T integer](dst, a, b []T)     { zip(dst, a, b, func(x, y T) T { return x ^ y }) }
func shl[T integer](dst, a, b []T)     { zip(dst, a, b, func(x, y T) T { return x << uint64(y) }) }
func shr[T integer](dst, a, b []T)     { zip(dst, a, b, func(x, y T) T { return x >> uint64(y) }) }

func less[T integer](dst []byte, a, b []T) {
	zip(dst, a, b, func(x, y T) byte { return bit(x < y) })
}

func lessEqual[T integer](dst []byte, a, b []T) {
	zip(dst, a, b, func(x, y T) byte { return bit(x <= y) })
}

func equal[T integer](dst []byte, a, b []T) {
	zip(dst, a, b, func(x, y T) byte { return bit(x == y) })
}

func div[T integer](dst, a, b []T) {
	zip(dst, a, b, func(x, y T) T {
		if y == 0 {
			return 0
		}
		return x / y
	})
}

func rem[T integer](dst, a, b []T) {
	zip(dst, a, b, func(x, y T) T {
		if y == 0 {
			return x
		}
		return x % y
	})
}

func field(dst, words, positions, widths []int32) {
	for i, width := range widths {
		dst[i] = words[i] << ((32 - positions[i] - width) & 31) >> ((32 - width) & 31)
	}
}

// philox computes a block of four words once for the neighbours that share it.
func philox(dst []int32, keys, streams []int64, indices []int32) {
	var words [4]uint32
	var last uint32
	for i, index := range indices {
		block := uint32(index) / 4
		if i == 0 || block != last || keys[i] != keys[i-1] || streams[i] != streams[i-1] {
			words, last = philoxBlock(uint64(keys[i]), uint64(streams[i]), block), block
		}
		dst[i] = int32(words[index&3])
	}
}

// philoxBlock is Philox4x32-10, from Salmon and others, "Parallel random
// numbers: as easy as 1, 2, 3".
func philoxBlock(key, stream uint64, block uint32) [4]uint32 {
	k0, k1 := uint32(key), uint32(key>>32)
	c0, c1, c2, c3 := block, uint32(0), uint32(stream), uint32(stream>>32)
	for range 10 {
		hi0, lo0 := bits.Mul32(0xD2511F53, c0)
		hi1, lo1 := bits.Mul32(0xCD9E8D57, c2)
		c0, c1, c2, c3 = hi1^c1^k0, lo1, hi0^c3^k1, lo0
		k0, k1 = k0+0x9E3779B9, k1+0xBB67AE85
	}
	return [4]uint32{c0, c1, c2, c3}
}
