package kernels

import (
	"unsafe"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/gonum"

	"github.com/reprise/reprise/backend/cpu/internal/simd"
	"github.com/reprise/reprise/graph/ir"
)

// method is the kernel that multiplies two blocks. The order in which each adds
// depends on K alone.
type method uint8

const (
	packed    method = iota // the GEMM micro-kernel, with the right operand packed in panels
	gemv                    // dot products of a few rows with the right operand, read once in place
	viaBLAS                 // in place of packed where there is no assembly
	integers                // exact
	blockDots               // for two quantised operands whose fields stay integers: see integerGEMM
)

// rightBlock is a block of the right operand, ready for a method.
type rightBlock struct {
	matrix
	panels simd.Right // for packed

	// A GEMV reads quantised weights in place, from the line first and from along K.
	stream      fetcher
	first, from int
}

// gemv sets c to the product of x and b.
func (b *rightBlock) gemv(w *worker, c []float32, stride int, x matrix) {
	if b.stream.gemmOperand != nil {
		b.stream.gemv(c, stride, x, b.first, b.lines, b.from)
	} else {
		byWeight[b.dtype].gemv(w, c, stride, x, b.matrix)
	}
}

// unalignedRows is the most rows by which a right operand is multiplied in place if its own rows are not whole
// cache lines apart. A panel of such an operand takes twice the lines, and on AVX2 no longer fits in L1.
const unalignedRows = 16 * simd.MR

// prepare packs b, if that pays when it is multiplied by so many rows.
func (how method) prepare(w *worker, b matrix, rows int) rightBlock {
	r := rightBlock{matrix: b}
	switch {
	case how == viaBLAS:
		r.matrix = copyLines(w, forPackedRight, b)
	case how != packed:
	case b.dtype == ir.Float32 && b.lineStep == 1 && (rows <= 2*simd.MR || spreadsInCache(b) && (b.step%16 == 0 || rows <= unalignedRows)):
		r.panels = simd.StridedRight(elements[float32](b), b.step)
	case b.lineStep == 1:
		// Copying whole rows reads memory in order, as filling panels would not.
		r.panels = simd.StridedRight(elements[float32](copyLines(w, forPackedRight, b.transposed())), padded(b.lines))
	default:
		buf := buffer[float32](w, forPackedRight, b.k*roundUp(b.lines, simd.NR()))
		r.panels = byWeight[b.dtype].packRight(buf, b)
	}
	return r
}

// spreadsInCache reports whether a few neighbouring lines of a, whose elements
// are far apart, fit in L1 without being packed.
func spreadsInCache(a matrix) bool { return a.step%32 != 0 && a.step < 512 || a.step*a.k <= 4096 }

// pageFloats is the floats in a page of memory.
const pageFloats = 1024

// multiply sets c to the product of a and b, or adds the product to it.
func (how method) multiply(w *worker, c sums, a matrix, b *rightBlock, add bool) {
	m, n, k := a.lines, b.lines, a.k
	switch how {
	case packed:
		if a.step == 1 && a.lineStep%pageFloats == 0 && n >= maxWidth/2 {
			a = copyLines(w, forStagedLeft, a) // or all of its rows would compete for one set of the cache
		}
		left := simd.StridedLeft(nil, a.lineStep, a.step)
		if a.dtype == ir.Float32 && (a.step == 1 || n <= 2*simd.NR() || spreadsInCache(a)) {
			left.Data = elements[float32](a)
		} else {
			if a.step >= pageFloats {
				// Packing directly would revisit each page, and thrash one set of the cache.
				a = copyLines(w, forStagedLeft, a.transposed()).transposed()
			}
			left = byWeight[a.dtype].packLeft(buffer[float32](w, forPackedLeft, k*roundUp(m, simd.MR)), a)
		}
		simd.Gemm(rowsOf[float32](c, m, n), c.stride, left, b.panels, m, n, k, add)

	case gemv:
		if a.dtype != ir.Float32 || a.step != 1 {
			a = copyLines(w, forPackedLeft, a)
		}
		total := rowsOf[float32](c, m, n)
		if !add {
			b.gemv(w, total, c.stride, a)
			return
		}
		block := buffer[float32](w, forBlockSums, m*n)
		b.gemv(w, block, n, a)
		simd.Rows(simd.OpAdd, total, c.stride, total, c.stride, block, n, m, n)

	case viaBLAS:
		multiplyBLAS(c, copyLines(w, forPackedLeft, a), b.matrix, add)

	case integers:
		if a.dtype == ir.Int32 {
			multiplyIntegers[int32](c, a, b.matrix, add)
		} else {
			multiplyIntegers[int64](c, a, b.matrix, add)
		}
	}
}

// copyLines copies a to one of the worker's buffers, as aligned lines of float32.
func copyLines(w *worker, slot int, a matrix) matrix {
	stride := padded(a.k)
	buf := buffer[float32](w, slot, a.lines*stride)
	byWeight[a.dtype].copyLines(buf, stride, a)
	return matrix{unsafe.Pointer(&buf[0]), ir.Float32, a.lines, a.k, stride, 1}
}

// multiplyBLAS takes aligned, contiguous lines, for which gonum computes plain
// dot products whose order does not depend on addresses.
func multiplyBLAS(c sums, a, b matrix, add bool) {
	const side = 64 // gonum starts goroutines of its own for anything larger
	var beta float32
	if add {
		beta = 1
	}
	left, right := elements[float32](a), elements[float32](b)
	for j := 0; j < b.lines; j += side {
		for i := 0; i < a.lines; i += side {
			m, n := min(side, a.lines-i), min(side, b.lines-j)
			gonum.Implementation{}.Sgemm(blas.NoTrans, blas.Trans, m, n, a.k,
				1, left[i*a.lineStep:], a.lineStep, right[j*b.lineStep:], b.lineStep,
				beta, rowsOf[float32](c.from(i, j), m, n), c.stride)
		}
	}
}

// multiplyIntegers takes contiguous lines.
func multiplyIntegers[T int32 | int64](c sums, a, b matrix, add bool) {
	left, right, total := elements[T](a), elements[T](b), rowsOf[T](c, a.lines, b.lines)
	for i := range a.lines {
		row := left[i*a.lineStep:][:a.k]
		for j := range b.lines {
			var sum T
			if add {
				sum = total[i*c.stride+j]
			}
			for p, x := range right[j*b.lineStep:][:len(row)] {
				sum += row[p] * x
			}
			total[i*c.stride+j] = sum
		}
	}
}

// floatReader has the operations that read a matrix of floats of any width. One of
// the matrix's steps is 1.
type floatReader interface {
	packLeft(buf []float32, a matrix) simd.Left
	packRight(buf []float32, b matrix) simd.Right
	copyLines(buf []float32, stride int, a matrix)
	gemv(w *worker, c []float32, stride int, x, b matrix)
	addProducts(c, x floats, m int, b matrix) // b's lines are its rows
}

var byWeight = [...]floatReader{
	ir.Float32:  weights[float32]{},
	ir.Float16:  weights[simd.Float16]{},
	ir.BFloat16: weights[simd.BFloat16]{},
}

type weights[W simd.Weight] struct{}

func (weights[W]) packLeft(buf []float32, a matrix) simd.Left {
	return simd.PackLeft(buf, elements[W](a), a.lineStep, a.step, a.lines, a.k)
}

func (weights[W]) packRight(buf []float32, b matrix) simd.Right {
	return simd.PackRight(buf, elements[W](b), b.step, b.lineStep, b.k, b.lines)
}

func (weights[W]) copyLines(buf []float32, stride int, a matrix) {
	if a.step == 1 {
		simd.CopyRows(buf, stride, elements[W](a), a.lineStep, a.lines, a.k)
	} else {
		simd.Transpose(buf, stride, elements[W](a), a.step, a.k, a.lines)
	}
}

func (weights[W]) gemv(w *worker, c []float32, stride int, x, b matrix) {
	if b.step == 1 {
		simd.Dots(c, stride, elements[float32](x), x.lineStep, elements[W](b), b.lineStep, x.lines, b.lines, b.k)
		return
	}
	simd.DotsTransposed(c, stride, elements[float32](x), x.lineStep, elements[W](b), b.step, x.lines, b.lines, b.k,
		buffer[float32](w, forLanes, simd.Lanes()*x.lines*b.lines))
}

func (weights[W]) addProducts(c, x floats, m int, b matrix) {
	simd.AddProducts(c.data, c.stride, x.data, x.stride, 1, elements[W](b), b.lineStep, m, b.k, b.lines)
}
