package simd

// MR is the number of rows in the register tile of Gemm's micro-kernel.
const MR = 6

// NR returns the number of columns in that tile.
func NR() int { return use.nr }

// Left is the m×k operand of Gemm. Element (i, p) is at
// i/MR·Panel + i%MR·Row + p·Step in Data.
type Left struct {
	Data             []float32
	Panel, Row, Step int
}

// Right is the k×n operand of Gemm. Element (p, j) is at
// j/NR·Panel + j%NR + p·Step in Data.
type Right struct {
	Data        []float32
	Panel, Step int
}

// StridedLeft describes the matrix with element (i, p) at a[i·row + p·step].
// Gemm reads it as fast as a packed one, so long as it stays in the cache.
func StridedLeft(a []float32, row, step int) Left { return Left{a, MR * row, row, step} }

// StridedRight describes the matrix with element (p, j) at b[p·step + j].
func StridedRight(b []float32, step int) Right { return Right{b, use.nr, step} }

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
// a × b to it. Each element is summed from zero in order of p, and only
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
	checkMatrix(a.Data[last*a.Panel:], m-last*MR, a.Row, k, a.Step)
	if last > 0 {
		checkMatrix(a.Data[(last-1)*a.Panel:], MR, a.Row, k, a.Step)
	}
	for j, at := 0, 0; j < n; j, at = j+use.nr, at+b.Panel {
		cols := min(use.nr, n-j)
		checkMatrix(b.Data[at:], k, b.Step, cols, 1)
		use.gemm(c[j:], cRow, a.Data, a.Panel, a.Row, a.Step, b.Data[at:], b.Step, m, cols, k, add)
	}
}

// PackLeft copies the m×k matrix with element (i, p) at w[i·row + p·step]
// into buf, which holds k times m rounded up to a multiple of MR. It is fast
// if either stride is 1.
func PackLeft[W Weight](buf []float32, w []W, row, step, m, k int) Left {
	if step == 1 {
		CopyRows(buf, k, w, row, m, k)
		return StridedLeft(buf, k, 1)
	}
	pack(buf, MR, w, row, step, m, k)
	return Left{buf, MR * k, 1, MR}
}

// PackRight copies the k×n matrix with element (p, j) at w[p·step + j·col]
// into buf, which holds k times n rounded up to a multiple of NR. It is fast
// if either stride is 1. The layout of the result depends on k alone.
func PackRight[W Weight](buf []float32, w []W, step, col, k, n int) Right {
	pack(buf, use.nr, w, col, step, n, k)
	return Right{buf, use.nr * k, use.nr}
}

// pack lays n lines, lineStep apart in w, side by side in panels of width lines.
// The rest of the last panel is left as it was, since Gemm does not read it.
func pack[W Weight](buf []float32, width int, w []W, lineStep, step, n, k int) {
	if k <= 0 {
		return
	}
	for i := 0; i < n; i += width {
		panel, from, lines := buf[i*k:], w[i*lineStep:], min(width, n-i)
		switch {
		case lineStep == 1 && width == MR && n-i >= 8:
			// Whole vectors store faster than partial ones. Each row of the panel
			// overwrites the extra elements that the one before it stored.
			CopyRows(panel, width, from, step, k-1, 8)
			CopyRows(panel[(k-1)*width:], width, from[(k-1)*step:], step, 1, width)
		case lineStep == 1:
			CopyRows(panel, width, from, step, k, lines)
		case step == 1:
			Transpose(panel, width, from, lineStep, lines, k)
		default:
			for l := range lines {
				CopyRows(panel[l:], width, from[l*lineStep:], step, k, 1)
			}
		}
	}
}
