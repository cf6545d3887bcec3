package simd

// Op selects what Rows or RowScalars computes from a and b.
type Op uint8

// The ops have the bits of the functions with their names.
const (
	OpAdd Op = iota
	OpSub
	OpMul
	OpDiv
	OpMax
	OpMin
	OpSubFrom // b − a
	OpDivInto // b / a
	numOps
)

// Rows sets dst[i·dstRow + j] to op of a[i·aRow + j] and b[i·bRow + j], for
// i < rows and j < cols. It takes the rows in order, so with dst for a, and
// both strides 0, it accumulates the columns of b.
func Rows(op Op, dst []float32, dstRow int, a []float32, aRow int, b []float32, bRow, rows, cols int) {
	if rows <= 0 || cols <= 0 {
		return
	}
	checkMatrix(dst, rows, dstRow, cols, 1)
	checkMatrix(a, rows, aRow, cols, 1)
	checkMatrix(b, rows, bRow, cols, 1)
	use.rows[op](dst, dstRow, a, aRow, b, bRow, rows, cols)
}

// RowScalars is Rows with one element of b for each row, b[i·bRow].
func RowScalars(op Op, dst []float32, dstRow int, a []float32, aRow int, b []float32, bRow, rows, cols int) {
	if rows <= 0 || cols <= 0 {
		return
	}
	checkMatrix(dst, rows, dstRow, cols, 1)
	checkMatrix(a, rows, aRow, cols, 1)
	checkMatrix(b, rows, bRow, 1, 1)
	use.rowScalars[op](dst, dstRow, a, aRow, b, bRow, rows, cols)
}

// SumRows sets each dst[i] to the Sum of the cols > 0 elements from a[i·aRow].
func SumRows(dst, a []float32, aRow, cols int) {
	if cols <= sumBlock {
		reduceRows(use.sumRows, dst, a, aRow, cols)
		return
	}
	for i := range dst {
		dst[i] = Sum(first(a[i*aRow:], cols))
	}
}

// MaxRows is as SumRows, with MaxOf.
func MaxRows(dst, a []float32, aRow, cols int) { reduceRows(use.maxRows, dst, a, aRow, cols) }

// MinRows is as SumRows, with MinOf.
func MinRows(dst, a []float32, aRow, cols int) { reduceRows(use.minRows, dst, a, aRow, cols) }

func reduceRows(f func(dst, a []float32, aRow, cols int), dst, a []float32, aRow, cols int) {
	if len(dst) > 0 {
		checkMatrix(a, len(dst), aRow, cols, 1)
		f(dst, a, aRow, cols)
	}
}
