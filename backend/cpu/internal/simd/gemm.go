package simd

// MR is the number of rows in Gemm's tile.
const MR = 6

// NR returns the number of columns in Gemm's tile.
func NR() int { return use.nr }

// Left is the m×k operand of Gemm. Element (i, p) is at
// i/MR·Panel + i%MR·Row + p·Depth in Data.
type Left struct {
	Data              []float32
	Panel, Row, Depth int
}

// Right is the k×n operand of Gemm. Element (p, j) is at
// j/NR·Panel + j%NR + p·Depth in Data.
type Right struct {
	Data         []float32
	Panel, Depth int
}

// StridedLeft describes the matrix with element (i, p) at a[i·row + p·depth].
// Gemm reads it as fast as a packed one, so long as it stays in the cache.
func StridedLeft(a []float32, row, depth int) Left { return Left{a, MR * row, row, depth} }

// StridedRight describes the matrix with element (p, j) at b[p·depth + j].
func StridedRight(b []float32, depth int) Right { return Right{b, use.nr, depth} }

// From returns the rows of a from i on. i is a multiple of MR.
func (a Left) From(i int) Left {
	a.Data = a.Data[i/MR*a.Panel:]
	return a
}

// From returns the columns of b from j on. j is a multiple of NR.
func (b Right) From(j int) Right {
	b.Data = b.Data[j/use.nr*b.Panel:]
	return b
}

// Gemm sets the m×n matrix c, whose rows are cRow apart, to a × b, or adds
// a × b to it. Each element is summed from zero in order of depth, and only
// then added to c, so its bits depend neither on m and n nor on the layouts.
//
// It does no cache blocking: it takes each panel of NR columns, which should
// fit in the L1 cache, down all the rows of a, which should fit in L2.
func Gemm(c []float32, cRow int, a Left, b Right, m, n, k int, add bool) {
	if m <= 0 || n <= 0 {
		return
	}
	checkMatrix(c, m, cRow, n, 1)
	if k <= 0 {
		for i := 0; i < m && !add; i++ {
			clear(c[i*cRow:][:n])
		}
		return
	}
	last := (m - 1) / MR
	checkMatrix(a.Data[last*a.Panel:], m-last*MR, a.Row, k, a.Depth)
	if last > 0 {
		checkMatrix(a.Data[(last-1)*a.Panel:], MR, a.Row, k, a.Depth)
	}
	for j, at := 0, 0; j < n; j, at = j+use.nr, at+b.Panel {
		cols := min(use.nr, n-j)
		checkMatrix(b.Data[at:], k, b.Depth, cols, 1)
		use.gemm(c[j:], cRow, a.Data, a.Panel, a.Row, a.Depth, b.Data[at:], b.Depth, m, cols, k, add)
	}
}

// PackLeft copies the m×k matrix with element (i, p) at w[i·row + p·depth]
// into buf, which holds k times m rounded up to a multiple of MR. It is fast
// if either stride is 1.
func PackLeft[W Weight](buf []float32, w []W, row, depth, m, k int) Left {
	if depth == 1 {
		CopyRows(buf, k, w, row, m, k)
		return StridedLeft(buf, k, 1)
	}
	pack(buf, MR, w, row, depth, m, k)
	return Left{buf, MR * k, 1, MR}
}

// PackRight copies the k×n matrix with element (p, j) at w[p·depth + j·col]
// into buf, which holds k times n rounded up to a multiple of NR. It is fast
// if either stride is 1. The layout of the result depends on k alone.
func PackRight[W Weight](buf []float32, w []W, depth, col, k, n int) Right {
	pack(buf, use.nr, w, col, depth, n, k)
	return Right{buf, use.nr * k, use.nr}
}

// pack lays n lines, step apart in w, side by side in panels of width lines.
// The rest of the last panel is left as it was, since Gemm does not read it.
func pack[W Weight](buf []float32, width int, w []W, step, depth, n, k int) {
	if k <= 0 {
		return
	}
	for i := 0; i < n; i += width {
		panel, from, lines := buf[i*k:], w[i*step:], min(width, n-i)
		switch {
		case step == 1 && width == MR && n-i >= 8:
			// Whole vectors store faster than parts, and each row covers the excess
			// of the one before.
			CopyRows(panel, width, from, depth, k-1, 8)
			CopyRows(panel[(k-1)*width:], width, from[(k-1)*depth:], depth, 1, width)
		case step == 1:
			CopyRows(panel, width, from, depth, k, lines)
		case depth == 1:
			Transpose(panel, width, from, step, lines, k)
		default:
			for l := range lines {
				CopyRows(panel[l:], width, from[l*step:], depth, k, 1)
			}
		}
	}
}
