package simd

import "math/bits"

type indexRoutines struct {
	ramp   func(dst []int32, start, step int32, lanes []int32)
	gather func(dst, src []float32, indices []int32, step, stride, last int32, lanes []int32)

	// These are assembly only. They take whole vectors of elements, and of blocks.
	reverse func(dst, end []float32)
	philox  func(dst []int32, block, key0, key1, stream0, stream1 uint32, lanes []int32)
}

var laneNumbers = []int32{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}

// Ramp sets each dst[i] to start + i·step.
func Ramp(dst []int32, start, step int32) { use.index.ramp(dst, start, step, laneNumbers) }

// Gather sets each dst[i] to the bits of src[i·step + j·stride], where j is indices[i] clamped
// to [0, limit). Src has fewer than 2³¹ elements, and dst may be where the indices are.
func Gather(dst, src []float32, indices []int32, step, stride, limit int) {
	if len(dst) > 0 {
		checkMatrix(src, limit, stride, len(dst), step)
		use.index.gather(dst, src, first(indices, len(dst)), int32(step), int32(stride), int32(limit-1), laneNumbers)
	}
}

// Reverse sets dst to the bits of as many elements of a, from the last of those.
func Reverse(dst, a []float32) {
	n, done := len(dst), 0
	if a = first(a, n); use.index.reverse != nil && n > 0 {
		use.index.reverse(dst, a[n-1:])
		done = n &^ (use.lanes - 1)
	}
	for i := done; i < n; i++ {
		dst[i] = a[n-1-i]
	}
}

// Philox sets dst to the words of a stream from one on. Word i is word i%4 of
// Philox4x32-10 with the counter (i/4, 0, stream), where low halves come first.
func Philox(dst []int32, key, stream uint64, from uint32) {
	for len(dst) > 0 {
		n := len(dst) &^ (4*use.lanes - 1)
		if n > 0 && from%4 == 0 && use.index.philox != nil {
			use.index.philox(dst[:n], from/4, uint32(key), uint32(key>>32), uint32(stream), uint32(stream>>32), laneNumbers)
		} else {
			words := philoxBlock(key, stream, from/4)
			n = copy(dst, words[from%4:])
		}
		dst, from = dst[n:], from+uint32(n)
	}
}

// philoxBlock is from Salmon and others, "Parallel random numbers: as easy as 1, 2, 3".
func philoxBlock(key, stream uint64, block uint32) [4]int32 {
	k0, k1 := uint32(key), uint32(key>>32)
	c0, c1, c2, c3 := block, uint32(0), uint32(stream), uint32(stream>>32)
	for range 10 {
		hi0, lo0 := bits.Mul32(0xD2511F53, c0)
		hi1, lo1 := bits.Mul32(0xCD9E8D57, c2)
		c0, c1, c2, c3 = hi1^c1^k0, lo1, hi0^c3^k1, lo0
		k0, k1 = k0+0x9E3779B9, k1+0xBB67AE85
	}
	return [4]int32{int32(c0), int32(c1), int32(c2), int32(c3)}
}

var portableIndex = indexRoutines{
	ramp: func(dst []int32, start, step int32, _ []int32) {
		each(dst, func(i int) int32 { return start + int32(i)*step })
	},
	gather: func(dst, src []float32, indices []int32, step, stride, last int32, _ []int32) {
		each(dst, func(i int) float32 { return src[int32(i)*step+min(max(indices[i], 0), last)*stride] })
	},
}
