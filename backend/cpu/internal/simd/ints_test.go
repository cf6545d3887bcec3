package simd

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// integers returns n of which some are small, as a shift's count is, and some at the ends of a type.
func integers[T Integer](f *fixture, n int) []T {
	edges := []int64{0, -1, 1, 31, 32, 33, 63, 64, 255, 256, 257, -256, math.MinInt32, math.MaxInt32, math.MinInt64, math.MaxInt64}
	return guarded(f, tabulate(n, func(int) T {
		return T([]int64{edges[f.IntN(len(edges))], f.Int64N(40), int64(f.Uint64())}[f.IntN(3)])
	}))
}

func applyInt[T Integer](op IntOp, a, b T) T {
	quotient := choose(b != 0, a/choose(b != 0, b, 1), 0)
	return [numIntOps]T{
		a + b, a - b, a * b, max(a, b), min(a, b), a & b, a | b, a ^ b, a << uint64(b), a >> uint64(b), b - a, quotient, a - quotient*b,
	}[op]
}

func related[T Integer](r Relation, a, b T) byte {
	return bit([numRelations]bool{a < b, a <= b, a == b, a != b, a >= b, a > b}[r])
}

// testForms checks an op's routine for two vectors, and that for a vector and a scalar.
func testForms[Op any, D, A Integer](f *fixture, op Op, want func(Op, A, A) D, vectors func(Op, []D, []A, []A), scalar func(Op, []D, []A, A)) {
	for _, n := range lengths {
		dst, a, b, s := integers[D](f, n), integers[A](f, n), integers[A](f, n), integers[A](f, 1)[0]
		vectors(op, dst, a, b)
		require.Equal(f, tabulate(n, func(i int) D { return want(op, a[i], b[i]) }), dst, op)
		scalar(op, dst, a, s)
		require.Equal(f, tabulate(n, func(i int) D { return want(op, a[i], s) }), dst, op)
		f.release()
	}
}

func TestIntegerOpsAreThoseOfGo(t *testing.T) {
	eachSet(t, func(_ *testing.T, f *fixture) {
		for op := range numIntOps {
			testForms(f, op, applyInt[int32], IntOp.Ints, IntOp.IntsScalar)
			testForms(f, op, applyInt[int64], IntOp.Longs, IntOp.LongsScalar)
			testForms(f, op, applyInt[byte], IntOp.Bytes, IntOp.BytesScalar)
		}
		for r := range numRelations {
			testForms(f, r, related[int32], Relation.Ints, Relation.IntsScalar)
			testForms(f, r, related[int64], Relation.Longs, Relation.LongsScalar)
			testForms(f, r, related[byte], Relation.Bytes, Relation.BytesScalar)
		}
		testUnary(f, integers[int32], AbsInts, func(x int32) int32 { return max(x, -x) })
		testUnary(f, integers[int64], AbsLongs, func(x int64) int64 { return max(x, -x) })
	})
}

func testReduction[T Integer](f *fixture, op IntOp, reduce func(IntOp, []T) T) {
	for _, n := range lengths[1:] {
		// Odd numbers of one sign keep a product from 0, and tell 0 from the identity.
		for _, shift := range []int64{0, 1<<40 + 1<<20 + 1<<7} {
			a := integers[T](f, n)
			for i := range a {
				a[i] = a[i]&0x7f | 1 - T(shift)
			}
			want := a[0]
			for _, x := range a[1:] {
				want = applyInt(op, want, x)
			}
			require.Equal(f, want, reduce(op, a), op)
			f.release()
		}
	}
}

func TestIntegerReductionsAreThoseOfGo(t *testing.T) {
	eachSet(t, func(_ *testing.T, f *fixture) {
		for _, op := range []IntOp{IntAdd, IntMul, IntMax, IntMin} {
			testReduction(f, op, IntOp.Reduce)
			testReduction(f, op, IntOp.ReduceLongs)
			testReduction(f, op, IntOp.ReduceBytes)
		}
	})
}

func testUnary[D, A any](f *fixture, draw func(*fixture, int) []A, run func(dst []D, a []A), want func(A) D) {
	for _, n := range lengths {
		dst, a := guarded(f, make([]D, n)), draw(f, n)
		run(dst, a)
		require.Equal(f, tabulate(n, func(i int) D { return want(a[i]) }), dst, "from %v", a)
		f.release()
	}
}

func testConversion[D Integer | float32, A Integer](f *fixture, run func(dst []D, a []A)) {
	testUnary(f, integers[A], run, func(x A) D { return D(x) })
}

func TestCastsAreThoseOfGoAndSaturate(t *testing.T) {
	floats := func(f *fixture, n int) []float32 {
		s := f.awkward(n)
		for i := range s {
			s[i] *= []float32{1, 200, 0x1p31}[f.IntN(3)]
		}
		return s
	}
	within := func(x float32, lo, hi float64) float64 {
		return choose(!math.IsNaN(float64(x)), min(max(float64(x), lo), hi), 0)
	}
	eachSet(t, func(_ *testing.T, f *fixture) {
		testConversion(f, Uint8ToInt32)
		testConversion(f, Int8ToInt32)
		testConversion(f, Uint16ToInt32)
		testConversion(f, Int16ToInt32)
		testConversion(f, Int32ToUint8)
		testConversion(f, Int32ToUint16)
		testConversion(f, Int32ToFloat)
		testConversion(f, Uint8ToFloat)
		testConversion(f, Int32ToInt64)
		testConversion(f, Int64ToInt32)
		testUnary(f, floats, FloatToInt32, func(x float32) int32 { return int32(within(x, math.MinInt32, math.MaxInt32)) })
		testUnary(f, floats, FloatToUint8, func(x float32) byte { return byte(within(x, 0, math.MaxUint8)) })
		testUnary(f, floats, FloatToBool, func(x float32) byte { return bit(x != 0) })
	})
}

func TestLimitsKeepWhatDoesNotPassThem(t *testing.T) {
	eachSet(t, func(_ *testing.T, f *fixture) {
		for _, n := range lengths {
			dst, a, s := f.numbers(n), f.awkward(n), f.awkward(1)[0]
			Raise(dst, a, s)
			f.same(tabulate(n, func(i int) float32 { return choose(a[i] < s, s, a[i]) }), dst)
			Lower(dst, a, s)
			f.same(tabulate(n, func(i int) float32 { return choose(a[i] > s, s, a[i]) }), dst)
			f.release()
		}
	})
}

func TestProductTakesEachElementOnce(t *testing.T) {
	eachSet(t, func(_ *testing.T, f *fixture) {
		for _, n := range lengths[:len(lengths)-1] {
			a, want := guarded(f, tabulate(n, func(int) float32 { return []float32{2, -0.5, -1}[f.IntN(3)] })), float32(1)
			for _, x := range a {
				want *= x
			}
			require.Equal(f, want, Product(a))
			f.release()
		}
	})
}

func TestRampReverseAndGatherFindTheirElements(t *testing.T) {
	eachSet(t, func(_ *testing.T, f *fixture) {
		for _, n := range lengths {
			indices, start, by := integers[int32](f, n), f.Int32(), f.Int32N(9)-4
			Ramp(indices, start, by)
			require.Equal(f, tabulate(n, func(i int) int32 { return start + int32(i)*by }), indices)

			dst, a := f.numbers(n), f.awkward(n)
			Reverse(dst, a)
			slices.Reverse(a)
			f.same(a, dst)

			step, stride, limit := f.IntN(3), f.IntN(5), 1+f.IntN(50)
			src := f.awkward(max(n-1, 0)*step + (limit-1)*stride + 1)
			indices = integers[int32](f, n)
			Gather(dst, src, indices, step, stride, limit)
			f.same(tabulate(n, func(i int) float32 { return src[i*step+min(max(int(indices[i]), 0), limit-1)*stride] }), dst)
			f.release()
		}
	})
}

func TestPhiloxGivesAWordWhereverItsRunStarts(t *testing.T) {
	// The known answer for a counter and a key of zeros, from Random123.
	for i, word := range philoxBlock(0, 0, 0) {
		require.Equal(t, []uint32{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}[i], uint32(word))
	}
	eachSet(t, func(_ *testing.T, f *fixture) {
		for _, n := range lengths {
			dst, key, stream, from := integers[int32](f, n), f.Uint64(), f.Uint64(), f.Uint32N(1<<31)
			Philox(dst, key, stream, from)
			require.Equal(f, tabulate(n, func(i int) int32 {
				at := from + uint32(i)
				return philoxBlock(key, stream, at/4)[at%4]
			}), dst)
			f.release()
		}
	})
}
