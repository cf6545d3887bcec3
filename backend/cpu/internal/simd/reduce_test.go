package simd

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

var longLengths = append([]int{sumBlock, sumBlock + 1, 3*sumBlock + 5}, lengths...)

func TestSumAndDotMatchFloat64(t *testing.T) {
	eachSet(t, func(t *testing.T, f *fixture) {
		for _, n := range longLengths {
			a, b := f.numbers(n), f.numbers(n)
			var sum, dot float64
			for i := range a {
				sum, dot = sum+float64(a[i]), dot+float64(a[i])*float64(b[i])
			}
			require.InDelta(t, sum, Sum(a), float64(n)*0x1p-22)
			require.InDelta(t, dot, Dot(a, b), float64(n)*0x1p-22)
			f.release()
		}
	})
}

func TestLongSumsDoNotDrift(t *testing.T) {
	tenths := slices.Repeat([]float32{0.1}, 1<<22)
	eachSet(t, func(t *testing.T, _ *fixture) {
		require.InEpsilon(t, 0.1*(1<<22), Sum(tenths), 2e-5)
		require.InEpsilon(t, 0.01*(1<<22), Dot(tenths, tenths), 2e-5)
	})
}

func TestExtremesAreFoundAnywhere(t *testing.T) {
	eachSet(t, func(_ *testing.T, f *fixture) {
		f.same([]float32{-inf, inf}, []float32{MaxOf(nil), MinOf(nil)})
		for _, n := range lengths[:len(lengths)-1] {
			a := f.numbers(n)
			for _, c := range [][2]float32{{-2, -1}, {2, 1}, {1, nan}, {-inf, -nan}, {0, negZero}, {negZero, 0}} {
				for i := range a {
					Fill(a, c[0])
					a[i] = c[1]
					f.same([]float32{slices.Max(a), slices.Min(a)}, []float32{MaxOf(a), MinOf(a)}, n, i)
				}
			}
			f.release()
		}
	})
}

func TestRowReductionsHaveTheBitsOfWholeOnes(t *testing.T) {
	eachSet(t, func(_ *testing.T, f *fixture) {
		for _, n := range longLengths {
			cols := max(n, 1)
			dst, a := f.numbers(3), f.numbers(extent(3, cols+1, cols, 1))
			SumRows(dst, a, cols+1, cols)
			f.same(tabulate(3, func(i int) float32 { return Sum(a[i*(cols+1):][:cols]) }), dst, cols)
			MaxRows(dst, a, cols+1, cols)
			f.same(tabulate(3, func(i int) float32 { return slices.Max(a[i*(cols+1):][:cols]) }), dst, cols)
			MinRows(dst, a, cols+1, cols)
			f.same(tabulate(3, func(i int) float32 { return slices.Min(a[i*(cols+1):][:cols]) }), dst, cols)
			f.release()
		}
	})
}

func TestExpSumHasTheBitsOfItsSteps(t *testing.T) {
	eachSet(t, func(_ *testing.T, f *fixture) {
		for _, n := range longLengths {
			a, want := f.numbers(n), make([]float32, n)
			for i := 3; i < n; i += 7 {
				a[i] = float32(math.Inf(-1))
			}
			SubScalar(want, a, 1.7)
			MulScalar(want, want, 0.3)
			Exp(want, want)
			sum := ExpSum(a, a, 1.7, 0.3)
			f.same(want, a)
			f.same([]float32{Sum(want)}, []float32{sum}, n)
			f.release()
		}
	})
}
