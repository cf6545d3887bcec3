package simd

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// Float64 has enough bits that rounding these twice is as rounding them once.
var arithmetic = [numOps]struct {
	vectors func(dst, a, b []float32)
	scalar  func(dst, a []float32, s float32)
	want    func(a, b float64) float64
}{
	OpAdd:     {Add, AddScalar, func(a, b float64) float64 { return a + b }},
	OpSub:     {Sub, SubScalar, func(a, b float64) float64 { return a - b }},
	OpMul:     {Mul, MulScalar, func(a, b float64) float64 { return a * b }},
	OpDiv:     {Div, DivScalar, func(a, b float64) float64 { return a / b }},
	OpMax:     {Max, MaxScalar, func(a, b float64) float64 { return max(a, b) }},
	OpMin:     {Min, MinScalar, func(a, b float64) float64 { return min(a, b) }},
	OpSubFrom: {func(dst, a, b []float32) { Sub(dst, b, a) }, ScalarSub, func(a, b float64) float64 { return b - a }},
	OpDivInto: {func(dst, a, b []float32) { Div(dst, b, a) }, ScalarDiv, func(a, b float64) float64 { return b / a }},
}

func apply(op Op, a, b float32) float32 { return float32(arithmetic[op].want(float64(a), float64(b))) }

func TestArithmeticIsExactEvenInPlace(t *testing.T) {
	eachSet(t, func(_ *testing.T, f *fixture) {
		for op := range numOps {
			for _, n := range lengths {
				dst, a, b, s := f.numbers(n), f.awkward(n), f.awkward(n), f.awkward(1)[0]
				arithmetic[op].scalar(dst, a, s)
				f.same(tabulate(n, func(i int) float32 { return apply(op, a[i], s) }), dst, op)

				want := tabulate(n, func(i int) float32 { return apply(op, a[i], b[i]) })
				arithmetic[op].vectors(dst, a, b)
				f.same(want, dst, op)
				arithmetic[op].vectors(a, a, b)
				f.same(want, a, op)
				f.release()
			}
		}
	})
}

func TestRowsFollowTheirStrides(t *testing.T) {
	eachSet(t, func(_ *testing.T, f *fixture) {
		for op := range numOps {
			for _, cols := range lengths[1:] {
				rows, dstRow, aRow, bRow := 1+f.IntN(4), cols+f.IntN(3), f.IntN(cols+3), f.IntN(cols+3)
				dst, a := f.numbers(extent(rows, dstRow, cols, 1)), f.awkward(extent(rows, aRow, cols, 1))
				for step, run := range []func(Op, []float32, int, []float32, int, []float32, int, int, int){RowScalars, Rows} {
					b, want := f.awkward(extent(rows, bRow, cols, step)), slices.Clone(dst)
					for i := range rows {
						for j := range cols {
							want[i*dstRow+j] = apply(op, a[i*aRow+j], b[i*bRow+j*step])
						}
					}
					run(op, dst, dstRow, a, aRow, b, bRow, rows, cols)
					f.same(want, dst, op, step)
				}
				f.release()
			}
		}
	})
}

// extent returns the length of the shortest slice that holds a matrix.
func extent(rows, rowStride, cols, colStride int) int {
	return (rows-1)*rowStride + (cols-1)*colStride + 1
}

func TestRowsAccumulateColumns(t *testing.T) {
	eachSet(t, func(_ *testing.T, f *fixture) {
		sums, b := f.numbers(37), f.numbers(3*37)
		want := tabulate(37, func(j int) float32 { return sums[j] + b[j] + b[37+j] + b[74+j] })
		Rows(OpAdd, sums, 0, sums, 0, b, 37, 3, 37)
		f.same(want, sums)
	})
}

func TestSignsRootsAndRoundingAreExact(t *testing.T) {
	eachSet(t, func(_ *testing.T, f *fixture) {
		for i, c := range []struct {
			run  func(dst, a []float32)
			want func(float64) float64
		}{
			{Neg, func(x float64) float64 { return -x }},
			{Sign, func(x float64) float64 { return choose(math.Abs(x) > 0, math.Copysign(1, x), 0) }},
			{Abs, math.Abs}, {Sqrt, math.Sqrt}, {Floor, math.Floor}, {Round, math.RoundToEven},
		} {
			for _, n := range lengths {
				dst, a := f.numbers(n), f.awkward(n)
				c.run(dst, a)
				f.same(tabulate(n, func(i int) float32 { return float32(c.want(float64(a[i]))) }), dst, i)
				f.release()
			}
		}
	})
}

func TestComparisonsMakeByteMasks(t *testing.T) {
	eachSet(t, func(t *testing.T, f *fixture) {
		for _, c := range []struct {
			vectors func(dst []byte, a, b []float32)
			scalar  func(dst []byte, a []float32, s float32)
			want    func(a, b float32) bool
		}{
			{Less, LessScalar, func(a, b float32) bool { return a < b }},
			{LessEqual, LessEqualScalar, func(a, b float32) bool { return a <= b }},
			{Equal, EqualScalar, func(a, b float32) bool { return a == b }},
			{func(dst []byte, a, b []float32) { Less(dst, b, a) }, GreaterScalar, func(a, b float32) bool { return a > b }},
			{func(dst []byte, a, b []float32) { LessEqual(dst, b, a) }, GreaterEqualScalar, func(a, b float32) bool { return a >= b }},
		} {
			for _, n := range lengths {
				dst, a, b := guarded(f, slices.Repeat([]byte{7}, n)), f.awkward(n), f.awkward(n)
				c.vectors(dst, a, b)
				require.Equal(t, tabulate(n, func(i int) byte { return bit(c.want(a[i], b[i])) }), dst)
				for _, s := range []float32{0, 1, nan} {
					c.scalar(dst, a, s)
					require.Equal(t, tabulate(n, func(i int) byte { return bit(c.want(a[i], s)) }), dst)
				}
				f.release()
			}
		}
	})
}

func TestWhereAndFillCopyBits(t *testing.T) {
	eachSet(t, func(t *testing.T, f *fixture) {
		const signalling = 0x7f800001
		for _, n := range lengths {
			dst, a, b := f.numbers(n), f.numbers(n), f.numbers(n)
			mask := guarded(f, tabulate(n, func(int) byte { return []byte{0, 0, 0, 1, 0x80, 0xff}[f.IntN(6)] }))
			Fill(a, math.Float32frombits(signalling))
			Where(dst, mask, a, b)
			for i := range dst {
				want := math.Float32bits(b[i])
				if mask[i] != 0 {
					want = signalling
				}
				require.Equal(t, want, math.Float32bits(dst[i]))
			}
			f.release()
		}
	})
}

// addProduct is the step of every GEMM and dot product: fused in assembly, and not in Go.
func addProduct(sum, a, b float32) float32 {
	if !Assembly() {
		return sum + float32(a*b)
	}
	// The product is exact in float64. If the sum is not, make its last bit odd,
	// so that the second rounding cannot mistake it for a tie.
	p, c := float64(a)*float64(b), float64(sum)
	s := p + c
	lost := (p - (s - (s - p))) + (c - (s - p))
	if lost != 0 && math.Float64bits(s)&1 == 0 {
		s = math.Nextafter(s, math.Copysign(math.Inf(1), lost))
	}
	return float32(s)
}

func TestAxpyAndSoftmaxGradMatchTheirFormulas(t *testing.T) {
	eachSet(t, func(_ *testing.T, f *fixture) {
		for _, n := range lengths {
			dst, a, b := f.numbers(n), f.numbers(n), f.numbers(n)
			want := tabulate(n, func(i int) float32 { return addProduct(dst[i], 0.3, a[i]) })
			Axpy(dst, a, 0.3)
			f.same(want, dst)

			SoftmaxGrad(dst, a, b, 0.7, 0.3)
			f.same(tabulate(n, func(i int) float32 { return a[i] * ((b[i] - 0.7) * 0.3) }), dst)
			f.release()
		}
	})
}
