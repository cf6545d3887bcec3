package simd

import (
	"math"
	"slices"
	"testing"
)

// value decodes a weight from the definition of its format.
func value[W Weight](w W) float32 {
	decode := func(bits uint16, mantissa int) float32 {
		top := 1<<(15-mantissa) - 1
		e, m := int(bits&0x7fff)>>mantissa, float64(bits&(1<<mantissa-1))/float64(int(1)<<mantissa)
		x := math.Ldexp(1+m, e-top/2)
		switch {
		case e == 0:
			x = math.Ldexp(m, 1-top/2)
		case e == top && m == 0:
			x = math.Inf(1)
		case e == top:
			x = math.NaN()
		}
		return float32(math.Copysign(x, float64(int16(bits))))
	}
	switch w := any(w).(type) {
	case BFloat16:
		return decode(uint16(w), 7)
	case Float16:
		return decode(uint16(w), 10)
	}
	return float32(w)
}

func values[W Weight](w []W) []float32 {
	return tabulate(len(w), func(i int) float32 { return value(w[i]) })
}

// weights returns n random weights, and their values.
func weights[W Weight](f *fixture, n int) ([]W, []float32) {
	w := guarded(f, make([]W, n))
	Narrow(w, f.numbers(n))
	return w, values(w)
}

func eachType(t *testing.T, tests ...func(*fixture)) {
	for i, name := range []string{"bfloat16", "float16", "float32"}[:len(tests)] {
		t.Run(name, func(t *testing.T) { eachSet(t, func(_ *testing.T, f *fixture) { tests[i](f) }) })
	}
}

func TestEveryHalfWidensExactly(t *testing.T) { eachType(t, testWiden[BFloat16], testWiden[Float16]) }

func testWiden[W BFloat16 | Float16](f *fixture) {
	w, got := tabulate(1<<16, func(i int) W { return W(i) }), make([]float32, 1<<16)
	Widen(got, w)
	f.same(values(w), got)
}

func TestNarrowRoundsToNearest(t *testing.T) {
	eachType(t, testNearest[BFloat16], testNearest[Float16])
}

func testNearest[W BFloat16 | Float16](f *fixture) {
	x := []float32{inf, math.MaxFloat32, nan, math.Float32frombits(0x7f800001), math.Float32frombits(0x7fffffff)}
	want := []float32{inf, inf, nan, nan, nan}
	for w := W(0); value(w) < inf; w++ {
		x = append(x, value(w), math.Nextafter32(tieAbove(w), 0), math.Nextafter32(tieAbove(w), inf))
		want = append(want, value(w), value(w), value(w+1))
	}
	checkNarrow[W](f, x, want)
}

func TestHalfArithmeticHasTheBitsOfItsSteps(t *testing.T) {
	eachType(t, testArithmetic[BFloat16], testArithmetic[Float16])
}

func testArithmetic[W BFloat16 | Float16](f *fixture) {
	draw := func(n int) []W {
		w := guarded(f, make([]W, n))
		Narrow(w, f.awkward(n))
		return w
	}
	for _, op := range []Op{OpAdd, OpSub, OpMul} {
		run := Arithmetic[W](op)
		if run == nil {
			if Assembly() {
				f.Fatal("there is no routine for", op)
			}
			return
		}
		for _, n := range lengths {
			a, b, want := draw(n), draw(n), make([]W, n)
			Narrow(want, tabulate(n, func(i int) float32 { return apply(op, value(a[i]), value(b[i])) }))
			run(a, a, b)
			f.same(values(want), values(a), op)
			f.release()
		}
	}
}

func TestNarrowBreaksTiesToEven(t *testing.T) { eachType(t, testTies[BFloat16], testTies[Float16]) }

func testTies[W BFloat16 | Float16](f *fixture) {
	var x, want []float32
	for w := W(0); value(w) < inf; w++ {
		x, want = append(x, tieAbove(w)), append(want, value((w+1)&^1))
	}
	checkNarrow[W](f, x, want)
}

// tieAbove returns the number halfway to the next, even if that overflows.
func tieAbove[W BFloat16 | Float16](w W) float32 { return value(w) + (value(w|1)-value(w&^1))/2 }

// checkNarrow tries all of x with both signs, and runs of every length.
func checkNarrow[W Weight](f *fixture, x, want []float32) {
	for i := range x {
		x, want = append(x, -x[i]), append(want, -want[i])
	}
	got := make([]W, len(x))
	Narrow(got, x)
	f.same(want, values(got))

	for _, n := range lengths {
		run := guarded(f, make([]W, n))
		Narrow(run, guarded(f, x[len(x)/3:][:n]))
		f.same(want[len(x)/3:][:n], values(run))
		f.release()
	}
}

func TestCopyAndTransposeMoveEveryElement(t *testing.T) {
	eachType(t, testMoves[BFloat16], testMoves[Float16], testMoves[float32])
}

func testMoves[W Weight](f *fixture) {
	for _, rows := range []int{1, 3, 4, 5, 8, 11} {
		for _, cols := range lengths[1 : len(lengths)-3] {
			wRow, dstRow, dstCol := cols+f.IntN(3), cols+f.IntN(3), rows+f.IntN(3)
			w, v := weights[W](f, extent(rows, wRow, cols, 1))
			copied, turned := f.numbers(extent(rows, dstRow, cols, 1)), f.numbers(extent(cols, dstCol, rows, 1))
			wantCopied, wantTurned := slices.Clone(copied), slices.Clone(turned)
			for i := range rows {
				for j := range cols {
					wantCopied[i*dstRow+j], wantTurned[j*dstCol+i] = v[i*wRow+j], v[i*wRow+j]
				}
			}
			CopyRows(copied, dstRow, w, wRow, rows, cols)
			Transpose(turned, dstCol, w, wRow, rows, cols)
			f.same(wantCopied, copied, rows, cols)
			f.same(wantTurned, turned, rows, cols)
			f.release()
		}
	}
}

func TestDotsSumInTheStatedOrderInBothLayouts(t *testing.T) {
	eachType(t, testDots[BFloat16], testDots[Float16], testDots[float32])
}

func testDots[W Weight](f *fixture) {
	for _, k := range lengths[1 : len(lengths)-3] {
		for _, m := range []int{1, 5, 7} {
			n := 5 + f.IntN(5)
			dstRow, xRow, wRow := n+f.IntN(3), k+f.IntN(3), k+f.IntN(3)
			dst, x := f.numbers(extent(m, dstRow, n, 1)), f.numbers(extent(m, xRow, k, 1))
			w, v := weights[W](f, extent(n, wRow, k, 1))
			want, again := slices.Clone(dst), guarded(f, dst)
			for i := range m {
				for j := range n {
					want[i*dstRow+j] = dotInLanes(x[i*xRow:][:k], v[j*wRow:])
				}
			}
			Dots(dst, dstRow, x, xRow, w, wRow, m, n, k)
			f.same(want, dst, m, n, k)

			turned := guarded(f, tabulate(k*n, func(i int) W { return w[i%n*wRow+i/n] }))
			DotsTransposed(again, dstRow, x, xRow, turned, n, m, n, k, f.awkward(Lanes()*m*n))
			f.same(want, again, m, n, k)
			f.release()
		}
	}
}

func dotInLanes(a, b []float32) float32 {
	sums := make([]float32, Lanes())
	for p := range a {
		sums[p%len(sums)] = addProduct(sums[p%len(sums)], a[p], b[p])
	}
	for half := len(sums) / 2; half > 0; half /= 2 {
		for l := range half {
			sums[l] += sums[l+half]
		}
	}
	return sums[0]
}

func TestDotsThatUnderflowArePositiveZero(t *testing.T) {
	eachSet(t, func(_ *testing.T, f *fixture) {
		const n, k = 5, 32
		x, w, dst := slices.Repeat([]float32{1e-30}, k), slices.Repeat([]float32{-1e-30}, n*k), f.numbers(2*n)
		Dots(dst, 0, x, 0, w, k, 1, n, k)
		DotsTransposed(dst[n:], 0, x, 0, w, n, 1, n, k, f.numbers(Lanes()*n))
		f.same(make([]float32, 2*n), dst)
	})
}

func TestAxpysAddRowsInOrder(t *testing.T) {
	eachType(t, testAxpys[BFloat16], testAxpys[Float16], testAxpys[float32])
}

func testAxpys[W Weight](f *fixture) {
	for _, n := range lengths[1:] {
		k, xStep, wRow := 5+f.IntN(6), f.IntN(3), n+f.IntN(3)
		dst, x := f.numbers(n), f.numbers(extent(k, xStep, 1, 1))
		w, v := weights[W](f, extent(k, wRow, n, 1))
		want := slices.Clone(dst)
		for p := range k {
			each(want, func(j int) float32 { return addProduct(want[j], x[p*xStep], v[p*wRow+j]) })
		}
		Axpys(dst, x, xStep, w, wRow, k)
		f.same(want, dst, k)

		m, cRow, xRow := 1+n%7, n+1, 3
		c, xs := f.numbers(extent(m, cRow, n, 1)), f.numbers(extent(m, xRow, k, xStep))
		want = slices.Clone(c)
		for i := range m {
			Axpys(want[i*cRow:][:n], xs[i*xRow:], xStep, w, wRow, k)
		}
		AddProducts(c, cRow, xs, xRow, xStep, w, wRow, m, n, k)
		f.same(want, c, m, k)
		f.release()
	}
}
