package simd

// Add sets dst to a + b.
func Add(dst, a, b []float32) { use.add(dst, first(a, len(dst)), first(b, len(dst))) }

// Sub sets dst to a − b.
func Sub(dst, a, b []float32) { use.sub(dst, first(a, len(dst)), first(b, len(dst))) }

// Mul sets dst to a · b.
func Mul(dst, a, b []float32) { use.mul(dst, first(a, len(dst)), first(b, len(dst))) }

// Div sets dst to a / b.
func Div(dst, a, b []float32) { use.div(dst, first(a, len(dst)), first(b, len(dst))) }

// Max sets dst to the greater of a and b, or NaN if either is. +0 is greater than −0.
func Max(dst, a, b []float32) { use.max(dst, first(a, len(dst)), first(b, len(dst))) }

// Min sets dst to the lesser of a and b, or NaN if either is. −0 is less than +0.
func Min(dst, a, b []float32) { use.min(dst, first(a, len(dst)), first(b, len(dst))) }

// AddScalar sets dst to a + s.
func AddScalar(dst, a []float32, s float32) { use.addScalar(dst, first(a, len(dst)), s) }

// SubScalar sets dst to a − s.
func SubScalar(dst, a []float32, s float32) { use.subScalar(dst, first(a, len(dst)), s) }

// MulScalar sets dst to a · s.
func MulScalar(dst, a []float32, s float32) { use.mulScalar(dst, first(a, len(dst)), s) }

// DivScalar sets dst to a / s.
func DivScalar(dst, a []float32, s float32) { use.divScalar(dst, first(a, len(dst)), s) }

// MaxScalar is Max with s for b.
func MaxScalar(dst, a []float32, s float32) { use.maxScalar(dst, first(a, len(dst)), s) }

// MinScalar is Min with s for b.
func MinScalar(dst, a []float32, s float32) { use.minScalar(dst, first(a, len(dst)), s) }

// Raise sets dst to s where a < s, and to a elsewhere.
func Raise(dst, a []float32, s float32) { use.raise(dst, first(a, len(dst)), s) }

// Lower sets dst to s where a > s, and to a elsewhere.
func Lower(dst, a []float32, s float32) { use.lower(dst, first(a, len(dst)), s) }

// ScalarSub sets dst to s − a.
func ScalarSub(dst, a []float32, s float32) { use.scalarSub(dst, first(a, len(dst)), s) }

// ScalarDiv sets dst to s / a.
func ScalarDiv(dst, a []float32, s float32) { use.scalarDiv(dst, first(a, len(dst)), s) }

// Axpy adds s · a to dst, in assembly with one rounding.
func Axpy(dst, a []float32, s float32) { use.axpy(dst, first(a, len(dst)), s) }

// Neg sets dst to −a.
func Neg(dst, a []float32) { use.neg(dst, first(a, len(dst))) }

// Abs sets dst to |a|.
func Abs(dst, a []float32) { use.abs(dst, first(a, len(dst))) }

// Sign sets dst to 1 where a > 0, to −1 where a < 0, and to +0 elsewhere.
func Sign(dst, a []float32) { use.sign(dst, first(a, len(dst))) }

// Sqrt sets dst to √a.
func Sqrt(dst, a []float32) { use.sqrt(dst, first(a, len(dst))) }

// Floor sets dst to a, rounded towards −Inf.
func Floor(dst, a []float32) { use.floor(dst, first(a, len(dst))) }

// Round sets dst to the integer nearest to a, with ties to even.
func Round(dst, a []float32) { use.round(dst, first(a, len(dst))) }

// Exp sets dst to eᵃ. Like the four functions below, it is within a few
// units in the last place, except that subnormal results may become zero.
func Exp(dst, a []float32) { use.exp(dst, first(a, len(dst))) }

// Log sets dst to the natural logarithm of a.
func Log(dst, a []float32) { use.log(dst, first(a, len(dst))) }

// Tanh sets dst to the hyperbolic tangent of a.
func Tanh(dst, a []float32) { use.tanh(dst, first(a, len(dst))) }

// Erf sets dst to the error function of a.
func Erf(dst, a []float32) { use.erf(dst, first(a, len(dst))) }

// Sigmoid sets dst to 1 / (1 + e⁻ᵃ).
func Sigmoid(dst, a []float32) { use.sigmoid(dst, first(a, len(dst))) }

// GELU sets dst to (Erf(a · √½) + 1) · ½ · a, with the bits of those steps.
func GELU(dst, a []float32) { use.gelu(dst, first(a, len(dst))) }

// Less sets dst to 1 where a < b, and to 0 elsewhere.
func Less(dst []byte, a, b []float32) { use.less(dst, first(a, len(dst)), first(b, len(dst))) }

// LessEqual sets dst to 1 where a ≤ b, and to 0 elsewhere.
func LessEqual(dst []byte, a, b []float32) {
	use.lessEqual(dst, first(a, len(dst)), first(b, len(dst)))
}

// Equal sets dst to 1 where a = b, and to 0 elsewhere.
func Equal(dst []byte, a, b []float32) { use.equal(dst, first(a, len(dst)), first(b, len(dst))) }

// LessScalar sets dst to 1 where a < s, and to 0 elsewhere.
func LessScalar(dst []byte, a []float32, s float32) { use.lessScalar(dst, first(a, len(dst)), s) }

// LessEqualScalar sets dst to 1 where a ≤ s, and to 0 elsewhere.
func LessEqualScalar(dst []byte, a []float32, s float32) {
	use.lessEqualScalar(dst, first(a, len(dst)), s)
}

// EqualScalar sets dst to 1 where a = s, and to 0 elsewhere.
func EqualScalar(dst []byte, a []float32, s float32) { use.equalScalar(dst, first(a, len(dst)), s) }

// GreaterScalar sets dst to 1 where a > s, and to 0 elsewhere.
func GreaterScalar(dst []byte, a []float32, s float32) { use.greaterScalar(dst, first(a, len(dst)), s) }

// GreaterEqualScalar sets dst to 1 where a ≥ s, and to 0 elsewhere.
func GreaterEqualScalar(dst []byte, a []float32, s float32) {
	use.greaterEqualScalar(dst, first(a, len(dst)), s)
}

// Where sets dst to a where mask is not 0, and to b elsewhere. It copies bits,
// so it serves any type of four bytes.
func Where(dst []float32, mask []byte, a, b []float32) {
	use.where(dst, first(mask, len(dst)), first(a, len(dst)), first(b, len(dst)))
}

// Fill sets every element of dst to s.
func Fill(dst []float32, s float32) { use.fill(dst, s) }

// SoftmaxGrad sets dst to p · ((dp − shift) · scale).
func SoftmaxGrad(dst, p, dp []float32, shift, scale float32) {
	use.softmaxGrad(dst, first(p, len(dst)), first(dp, len(dst)), shift, scale)
}
