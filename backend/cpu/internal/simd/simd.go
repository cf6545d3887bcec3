// Package simd holds the CPU backend's vector primitives. They run as
// generated assembly where the processor allows, and as plain Go elsewhere and
// under the build tag noasm.
//
// All of them keep to these rules:
//
//   - An element's result does not depend on where it lies in a slice, or on
//     the slice's length. The order of a sum depends on its length alone. Bits
//     may differ between instruction sets, and a NaN's payload is unspecified.
//   - Nothing is read or written past the end of a slice. The destination's
//     length is the number of elements, and a shorter source causes a panic.
//   - In an elementwise function the destination may be one of the sources.
//     Slices may not overlap in any other way.
//   - Strides count elements, and are not negative.
//
// Arguments escape to the heap, so buffers should be kept and used again.
//
// The program in gen writes the assembly. The tests run every instruction set
// that the processor has; .ci/emulate-avx512 and qemu-aarch64 can stand in for
// the others.
package simd

//go:generate go run -C gen .

import "unsafe"

// routines is one instruction set's version of the primitives. They trust
// their arguments, which the exported functions check. The generator fills in
// the fields by name.
type routines struct {
	name  string
	lanes int // partial sums in dots
	nr    int // columns in gemm's tile

	add, sub, mul, div, max, min func(dst, a, b []float32)

	addScalar, subScalar, mulScalar, divScalar func(dst, a []float32, s float32)
	maxScalar, minScalar, scalarSub, scalarDiv func(dst, a []float32, s float32)

	raise, lower func(dst, a []float32, s float32)

	neg, abs, sign, sqrt, floor, round func(dst, a []float32)
	exp, log, tanh, erf, sigmoid, gelu func(dst, a []float32)

	less, lessEqual, equal                   func(dst []byte, a, b []float32)
	lessScalar, lessEqualScalar, equalScalar func(dst []byte, a []float32, s float32)
	greaterScalar, greaterEqualScalar        func(dst []byte, a []float32, s float32)

	where       func(dst []float32, mask []byte, a, b []float32)
	fill        func(dst []float32, s float32)
	axpy        func(dst, a []float32, s float32)
	softmaxGrad func(dst, a, b []float32, shift, scale float32)

	sum, product, maxOf, minOf func(a []float32) float32
	dot, sumProducts           func(a, b []float32) float32
	expSum                     func(dst, a []float32, shift, scale float32) float32

	ints    intRoutines
	casts   castRoutines
	index   indexRoutines
	fourier fourierRoutines
	precise [numPrecise]preciseRoutines // assembly only

	// These take positive sizes.
	rows, rowScalars          [numOps]func(dst []float32, dstRow int, a []float32, aRow int, b []float32, bRow, rows, cols int)
	sumRows, maxRows, minRows func(dst, a []float32, aRow, cols int)

	// pairs is indexed by a Pair's ops, and by ScalarB + 2·ScalarC. It is assembly only.
	pairs [numOps][numOps][4]func(dst []float32, dstRow int, a []float32, aRow int, b []float32, bRow int, c []float32, cRow, rows, cols int)

	// These are CopyPlanes for positive sizes, and steps of 1 and 2. They are assembly only.
	copyPlanes, copyEvens func(dst []float32, dstPlane, dstRow int, a []float32, aPlane, aRow, planes, rows, cols int)

	// These are Transform.Apply, ToKernels and WeighTaps for positive sizes. They are assembly only.
	transforms [numTransforms]func(dst []float32, dstStep, dstRow int, a []float32, aStep, aRow, rows, cols int)
	toKernels  [6]func(dst []float32, dstStep int, a []float32, rows, cols int)
	weighTaps  func(dst, a []float32, aOutput, aRow, aCol int, w []float32, rows, cols, outputs int)

	// gemm is Gemm for 0 < n ≤ nr and positive m and k.
	gemm func(c []float32, cRow int, a []float32, aPanel, aRow, aStep int, b []float32, bStep, m, n, k int, add bool)

	f32  weightRoutines[float32]
	bf16 weightRoutines[BFloat16]
	f16  weightRoutines[Float16]

	formats map[int]*quantizedRoutines // by ID

	roundBlocks func(fields, scales []byte, x []float32, blocks int)
	prefetch    func(memory []byte)
}

// weightRoutines are the routines that depend on how weights are stored. All
// sizes are positive.
type weightRoutines[W Weight] struct {
	narrow    func(dst []W, a []float32)
	copyRows  func(dst []float32, dstRow int, w []W, wRow, rows, cols int)
	transpose func(dst []float32, dstRow int, w []W, wRow, rows, cols int)
	dots      func(dst []float32, dstRow int, x []float32, xRow int, w []W, wRow, m, n, k, pace int)
	axpys     func(dst, x []float32, xStep int, w []W, wRow, k int)

	arithmetic [numOps]func(dst, a, b []W) // assembly only, and for 16 bits

	// addProducts takes n ≤ nr.
	addProducts func(c []float32, cRow int, x []float32, xRow, xStep int, w []W, wRow, m, n, k int)
}

// use is the best of the instruction sets that this processor has.
var use = *supported()[0]

// supported lists the routines that can run here, the fastest first.
func supported() []*routines { return append(assembly(), withRows(portable)) }

// Name returns the name of the instruction set in use, or "go".
func Name() string { return use.name }

// Assembly reports whether the primitives run as assembly. If not, Gemm is
// right but slow.
func Assembly() bool { return use.name != portable.name }

// Prefetch asks for s to be brought into the cache.
func Prefetch[T any](s []T) {
	use.prefetch(unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*int(unsafe.Sizeof(s[0]))))
}

// first returns s[:n], and panics if s is shorter, whatever its capacity.
func first[T any](s []T, n int) []T { return s[:n:len(s)] }

// checkMatrix panics unless s holds a strided matrix of positive size.
func checkMatrix[T any](s []T, rows, rowStride, cols, colStride int) {
	if (rows-1)|(cols-1)|rowStride|colStride < 0 || (rows-1)*rowStride+(cols-1)*colStride >= len(s) {
		panic("simd: a matrix does not lie within its slice")
	}
}
