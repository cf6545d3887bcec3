package simd

// Pair is two ops done in one pass: Second(First(a, b), c). Its bits are those
// of the two done apart.
type Pair struct {
	First, Second    Op
	ScalarB, ScalarC bool // the operand has one element for each row
}

func (p Pair) scalars() (i int) {
	if p.ScalarB {
		i++
	}
	if p.ScalarC {
		i += 2
	}
	return i
}

// Exists reports whether there is a routine for p. Without assembly there are none.
func (p Pair) Exists() bool { return use.pairs[p.First][p.Second][p.scalars()] != nil }

// Rows is as the function [Rows], for a pair that exists. The sizes are positive.
func (p Pair) Rows(dst []float32, dstRow int, a []float32, aRow int, b []float32, bRow int, c []float32, cRow, rows, cols int) {
	width := func(scalar bool) int {
		if scalar {
			return 1
		}
		return cols
	}
	checkMatrix(dst, rows, dstRow, cols, 1)
	checkMatrix(a, rows, aRow, cols, 1)
	checkMatrix(b, rows, bRow, width(p.ScalarB), 1)
	checkMatrix(c, rows, cRow, width(p.ScalarC), 1)
	use.pairs[p.First][p.Second][p.scalars()](dst, dstRow, a, aRow, b, bRow, c, cRow, rows, cols)
}
