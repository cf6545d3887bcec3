package tile

import (
	"fmt"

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
		ir.Expm1:   {vectors: unary(simd.Expm1.Of)},
		ir.Log:     {vectors: unary(simd.Log)},
		ir.Log1p:   {vectors: unary(simd.Log1p.Of)},
		ir.Sqrt:    {vectors: unary(simd.Sqrt)},
		ir.Sin:     {vectors: unary(simd.Sin.Of)},
		ir.Cos:     {vectors: unary(simd.Cos.Of)},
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
		ir.Fmod:      {vectors: binary(simd.Fmod.OfPairs)},
		ir.Pow:       {vectors: binary(simd.Pow.OfPairs)},
		ir.Atan2:     {vectors: binary(simd.Atan2.OfPairs)},
	},
	ir.Int32: int32Functions(),
	ir.Int64: int64Functions(),
	ir.Bool:  boolFunctions(),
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
	return function{binary(vectors), [2]blockFunc{scalarFirst(left), scalarSecond(right)}}
}

func scalarSecond[D, A any](f func(dst []D, a []A, s A)) blockFunc {
	return func(dst, a, b, _ Block, h, w int) {
		for i := range h {
			f(Slice[D](dst.row(i), w), Slice[A](a.row(i), w), *(*A)(b.row(i)))
		}
	}
}

// scalarFirst takes a function that has its scalar last.
func scalarFirst[D, A any](f func(dst []D, b []A, s A)) blockFunc {
	exchanged := scalarSecond(f)
	return func(dst, a, b, _ Block, h, w int) { exchanged(dst, b, a, Block{}, h, w) }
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
