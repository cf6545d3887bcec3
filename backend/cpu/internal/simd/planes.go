package simd

// Planes is a stack of matrices. Row i of matrix p starts at p·Plane + i·Row in Data.
type Planes struct {
	Data       []float32
	Plane, Row int
}

// CopyPlanes sets element j of each row of dst to the bits of element j·step of that row of a, for
// j < cols. The two do not overlap. It is for many short rows, and is fast if step is 1 or 2.
func CopyPlanes(dst, a Planes, step, planes, rows, cols int) {
	if planes <= 0 || rows <= 0 || cols <= 0 {
		return
	}
	checkMatrix(dst.Data[(planes-1)*dst.Plane:], rows, dst.Row, cols, 1)
	checkMatrix(a.Data[(planes-1)*a.Plane:], rows, a.Row, cols, step)
	switch {
	case step == 1 && use.copyPlanes != nil:
		use.copyPlanes(dst.Data, dst.Plane, dst.Row, a.Data, a.Plane, a.Row, planes, rows, cols)
	case step == 2 && use.copyEvens != nil:
		use.copyEvens(dst.Data, dst.Plane, dst.Row, a.Data, a.Plane, a.Row, planes, rows, cols)
	default:
		for p := range planes {
			for i := range rows {
				copyEvery(dst.Data[p*dst.Plane+i*dst.Row:][:cols], a.Data[p*a.Plane+i*a.Row:], step)
			}
		}
	}
}

func copyEvery(dst, a []float32, step int) {
	if step == 1 {
		copy(dst, a)
		return
	}
	for j := range dst {
		dst[j] = a[j*step]
	}
}
