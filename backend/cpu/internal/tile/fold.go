package tile

import (
	"unsafe"

	"github.com/reprise/reprise/backend/cpu/internal/simd"
	"github.com/reprise/reprise/graph/ir"
)

// joins holds the op by which each reduction combines two elements.
var joins = map[ir.Op]ir.Op{
	ir.ReduceSum:  ir.Add,
	ir.ReduceProd: ir.Mul,
	ir.ReduceMax:  ir.Max,
	ir.ReduceMin:  ir.Min,
}

// Joiner returns a function that combines the n partial results of a reduction
// at src into those at dst.
func Joiner(reduction ir.Op, dtype ir.DType) func(dst, src unsafe.Pointer, n int) {
	join := elementwise(joins[reduction], dtype).vectors
	return func(dst, src unsafe.Pointer, n int) {
		join(Block{Data: dst}, Block{Data: dst}, Block{Data: src}, Block{}, 1, n)
	}
}

// foldColumns combines a block's rows, in order, into one.
func foldColumns(op ir.Op, dtype ir.DType) blockFunc {
	join, first := elementwise(joins[op], dtype).vectors, bySize[dtype.Size()].copy
	return func(dst, a, _, _ Block, h, w int) {
		dst.Stride = 0
		first(dst, a, Block{}, Block{}, 1, w)
		if h > 1 {
			join(dst, dst, Block{a.row(1), a.Stride}, Block{}, h-1, w)
		}
	}
}

var multiplyAdd = paired(simd.Pair{First: simd.OpMul, Second: simd.OpAdd})

// sumProductColumns is foldColumns for the sum of a·b. It needs assembly.
func sumProductColumns(dst, a, b, _ Block, h, w int) {
	dst.Stride = 0
	simd.Mul(Slice[float32](dst.Data, w), Slice[float32](a.Data, w), Slice[float32](b.Data, w))
	if h > 1 {
		multiplyAdd(dst, Block{a.row(1), a.Stride}, Block{b.row(1), b.Stride}, dst, h-1, w)
	}
}

func sumProductRows(dst, a, b, _ Block, h, w int) {
	for i := range h {
		*at[float32](dst.Data, i) = simd.SumProducts(Slice[float32](a.row(i), w), Slice[float32](b.row(i), w))
	}
}

// foldRows reduces each of a block's rows to one element.
func foldRows(op ir.Op, dtype ir.DType) blockFunc { return rowFolds[dtype][op] }

var rowFolds = [ir.NumDTypes]map[ir.Op]blockFunc{
	ir.Float32: {
		ir.ReduceSum:  allRows(simd.SumRows),
		ir.ReduceProd: eachRow(simd.Product),
		ir.ReduceMax:  allRows(simd.MaxRows),
		ir.ReduceMin:  allRows(simd.MinRows),
	},
	ir.Int32: integerFolds(simd.IntOp.Reduce),
	ir.Int64: integerFolds(simd.IntOp.ReduceLongs),
}

func integerFolds[T any](reduce func(simd.IntOp, []T) T) map[ir.Op]blockFunc {
	all := map[ir.Op]blockFunc{}
	for reduction, join := range joins {
		op := integerOps[join][0]
		all[reduction] = eachRow(func(a []T) T { return reduce(op, a) })
	}
	return all
}

func allRows(f func(dst, a []float32, aRow, cols int)) blockFunc {
	return func(dst, a, _, _ Block, h, w int) {
		rows, stride := a.words(h, w)
		f(Slice[float32](dst.Data, h), rows, stride, w)
	}
}

func eachRow[D, A any](f func(a []A) D) blockFunc {
	return func(dst, a, _, _ Block, h, w int) {
		for i := range h {
			*(*D)(dst.row(i)) = f(Slice[A](a.row(i), w))
		}
	}
}
