package simd

// sumBlock is the longest run that is added up in one pass. Longer ones are
// halved, so that rounding errors grow with the logarithm of the length.
const sumBlock = 4096

// half returns where to split a run of n > sumBlock elements.
func half(n int) int { return (n/sumBlock + 1) / 2 * sumBlock }

// Sum returns the sum of a.
func Sum(a []float32) float32 {
	if len(a) <= sumBlock {
		return use.sum(a)
	}
	h := half(len(a))
	return Sum(a[:h]) + Sum(a[h:])
}

// Dot returns the sum of a · b, over the length of a. In assembly the products
// are not rounded, so its bits are not those of Mul and Sum.
func Dot(a, b []float32) float32 {
	if len(a) <= sumBlock {
		return use.dot(a, first(b, len(a)))
	}
	h := half(len(a))
	return Dot(a[:h], b) + Dot(a[h:], b[h:])
}

// SumProducts is as Dot, with the bits of Mul and Sum.
func SumProducts(a, b []float32) float32 {
	if len(a) <= sumBlock {
		return use.sumProducts(a, first(b, len(a)))
	}
	h := half(len(a))
	return SumProducts(a[:h], b) + SumProducts(a[h:], b[h:])
}

// ExpSum sets dst to exp((a − shift) · scale) and returns its sum, with the
// bits that SubScalar, MulScalar, Exp and Sum would give.
func ExpSum(dst, a []float32, shift, scale float32) float32 {
	if len(dst) <= sumBlock {
		return use.expSum(dst, first(a, len(dst)), shift, scale)
	}
	h := half(len(dst))
	return ExpSum(dst[:h], a, shift, scale) + ExpSum(dst[h:], a[h:], shift, scale)
}

// MaxOf returns the greatest element of a: NaN if any is, −Inf if there is none.
func MaxOf(a []float32) float32 { return use.maxOf(a) }

// MinOf returns the least element of a: NaN if any is, +Inf if there is none.
func MinOf(a []float32) float32 { return use.minOf(a) }

// Product returns the product of a.
func Product(a []float32) float32 { return use.product(a) }
