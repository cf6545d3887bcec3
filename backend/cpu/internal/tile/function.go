package tile

import (
	"fmt"
	"math"

	"github.com/reprise/reprise/backend/cpu/internal/simd"
	"github.com/reprise/reprise/graph/ir"
)

// blockFunc computes h rows of w elements from up to three arguments. It reads
// a scalar argument once for each row.
type blockFunc func(dst, a, b, c Block, h, w int)

// function is the forms that an elementwise op has for one type.
type function struct {
	vectors blockFunc
	scalar  [2]blockFunc // for when the first or the second argument is a scalar; may be nil
}

// elementwise returns op for a last argument of type dtype.
func elementwise(op ir.Op, dtype ir.DType) function {
	if op == ir.Where {
		return function{vectors: bySize[dtype.Size()].where}
	}
	f, ok := functions[dtype][op]
	if !ok {
		panic(fmt.Sprintf("cpu: a kernel applies %v to %v", op, dtype))
	}
	return f
}

var functions = [ir.NumDTypes]map[ir.Op]function{
	ir.Float32: {
		ir.Neg:     {vectors: unary(simd.Neg)},
		ir.Abs:     {vectors: unary(simd.Abs)},
		ir.Exp:     {vectors: unary(simd.Exp)},
		ir.Expm1:   {vectors: inFloat64(math.Expm1)},
		ir.Log:     {vectors: unary(simd.Log)},
		ir.Log1p:   {vectors: inFloat64(math.Log1p)},
		ir.Sqrt:    {vectors: unary(simd.Sqrt)},
		ir.Sin:     {vectors: inFloat64(math.Sin)},
		ir.Cos:     {vectors: inFloat64(math.Cos)},
		ir.Tanh:    {vectors: unary(simd.Tanh)},
		ir.Erf:     {vectors: unary(simd.Erf)},
		ir.Sigmoid: {vectors: unary(simd.Sigmoid)},
		ir.Floor:   {vectors: unary(simd.Floor)},
		ir.Round:   {vectors: unary(simd.Round)},

		ir.Add:       arithmetic(simd.OpAdd, simd.OpAdd),
		ir.Sub:       arithmetic(simd.OpSub, simd.OpSubFrom),
		ir.Mul:       arithmetic(simd.OpMul, simd.OpMul),
		ir.Div:       arithmetic(simd.OpDiv, simd.OpDivInto),
		ir.Max:       arithmetic(simd.OpMax, simd.OpMax),
		ir.Min:       arithmetic(simd.OpMin, simd.OpMin),
		ir.Less:      comparison(simd.Less, simd.GreaterScalar, simd.LessScalar),
		ir.LessEqual: comparison(simd.LessEqual, simd.GreaterEqualScalar, simd.LessEqualScalar),
		ir.Equal:     comparison(simd.Equal, simd.EqualScalar, simd.EqualScalar),
		ir.Fmod:      {vectors: inFloat64Pairs(fmod)},
		ir.Pow:       {vectors: inFloat64Pairs(math.Pow)},
		ir.Atan2:     {vectors: inFloat64Pairs(math.Atan2)},
	},
	ir.Int32: integerFunctions[int32](),
	ir.Int64: integerFunctions[int64](),
	ir.Bool: {
		ir.Not:   {vectors: unary(not)},
		ir.And:   {vectors: binary(and[byte])},
		ir.Or:    {vectors: binary(or[byte])},
		ir.Xor:   {vectors: binary(xor[byte])},
		ir.Equal: {vectors: binary(equal[byte])},
	},
}

// arithmetic takes an op, and the same with its arguments exchanged.
func arithmetic(op, exchanged simd.Op) function {
	scalars := func(op simd.Op, dst, vector, scalar Block, h, w int) {
		d, dRow := dst.words(h, w)
		v, vRow := vector.words(h, w)
		s, sRow := scalar.words(h, 1)
		simd.RowScalars(op, d, dRow, v, vRow, s, sRow, h, w)
	}
	return function{
		func(dst, a, b, _ Block, h, w int) {
			d, dRow := dst.words(h, w)
			x, xRow := a.words(h, w)
			y, yRow := b.words(h, w)
			simd.Rows(op, d, dRow, x, xRow, y, yRow, h, w)
		},
		[2]blockFunc{
			func(dst, a, b, _ Block, h, w int) { scalars(exchanged, dst, b, a, h, w) },
			func(dst, a, b, _ Block, h, w int) { scalars(op, dst, a, b, h, w) },
		},
	}
}

// comparison takes an op on vectors, and with a scalar on its left and on its right.
func comparison(vectors func(dst []byte, a, b []float32), left, right func(dst []byte, a []float32, s float32)) function {
	return function{binary(vectors), [2]blockFunc{
		func(dst, a, b, _ Block, h, w int) {
			for i := range h {
				left(Slice[byte](dst.row(i), w), Slice[float32](b.row(i), w), *(*float32)(a.row(i)))
			}
		},
		func(dst, a, b, _ Block, h, w int) {
			for i := range h {
				right(Slice[byte](dst.row(i), w), Slice[float32](a.row(i), w), *(*float32)(b.row(i)))
			}
		},
	}}
}

func unary[D, A any](f func(dst []D, a []A)) blockFunc {
	return func(dst, a, _, _ Block, h, w int) {
		for i := range h {
			f(Slice[D](dst.row(i), w), Slice[A](a.row(i), w))
		}
	}
}

func withScalar[T any](f func(dst []T, a T)) blockFunc {
	return func(dst, a, _, _ Block, h, w int) {
		for i := range h {
			f(Slice[T](dst.row(i), w), *(*T)(a.row(i)))
		}
	}
}

func binary[D, A any](f func(dst []D, a, b []A)) blockFunc {
	return func(dst, a, b, _ Block, h, w int) {
		for i := range h {
			f(Slice[D](dst.row(i), w), Slice[A](a.row(i), w), Slice[A](b.row(i), w))
		}
	}
}

func ternary[D, A, B, C any](f func(dst []D, a []A, b []B, c []C)) blockFunc {
	return func(dst, a, b, c Block, h, w int) {
		for i := range h {
			f(Slice[D](dst.row(i), w), Slice[A](a.row(i), w), Slice[B](b.row(i), w), Slice[C](c.row(i), w))
		}
	}
}

func inFloat64(f func(float64) float64) blockFunc {
	return unary(func(dst, a []float32) {
		for i, x := range a {
			dst[i] = float32(f(float64(x)))
		}
	})
}

func inFloat64Pairs(f func(x, y float64) float64) blockFunc {
	return binary(func(dst, a, b []float32) {
		for i, x := range a {
			dst[i] = float32(f(float64(x), float64(b[i])))
		}
	})
}

// fmod is math.Mod for values of float32. That takes a step for each bit of the
// quotient, but up to 28 of those, every step here is exact.
func fmod(x, y float64) float64 {
	if q := math.Trunc(x / y); q != 0 && math.Abs(q) < 1<<28 {
		return math.Copysign(x-q*y, x)
	}
	return math.Mod(x, y)
}
