package simd

type (
	// BFloat16 is the upper half of a float32.
	BFloat16 uint16
	// Float16 is an IEEE 754 binary16 number.
	Float16 uint16
	// Weight is a type that widens exactly to float32 as it is loaded.
	Weight interface{ float32 | BFloat16 | Float16 }
)

func routinesFor[W Weight]() *weightRoutines[W] {
	if r, ok := any(&use.f32).(*weightRoutines[W]); ok {
		return r
	}
	if r, ok := any(&use.bf16).(*weightRoutines[W]); ok {
		return r
	}
	return any(&use.f16).(*weightRoutines[W])
}

// Widen sets dst to w.
func Widen[W Weight](dst []float32, w []W) { CopyRows(dst, 0, w, 0, 1, len(dst)) }

// Narrow sets dst to a, rounded to nearest with ties to even.
func Narrow[W Weight](dst []W, a []float32) { routinesFor[W]().narrow(dst, first(a, len(dst))) }

// Arithmetic returns a function that sets dst to op of a and b, with the bits of
// Widen, op and Narrow; or nil if there is no routine for that.
func Arithmetic[W Weight](op Op) func(dst, a, b []W) {
	f := routinesFor[W]().arithmetic[op]
	if f == nil {
		return nil
	}
	return func(dst, a, b []W) { f(dst, first(a, len(dst)), first(b, len(dst))) }
}

// CopyRows sets dst[i·dstRow + j] to w[i·wRow + j], for i < rows and j < cols.
// It takes the rows in order. For float32 it copies bits, as does Transpose.
func CopyRows[W Weight](dst []float32, dstRow int, w []W, wRow, rows, cols int) {
	if rows <= 0 || cols <= 0 {
		return
	}
	checkMatrix(dst, rows, dstRow, cols, 1)
	checkMatrix(w, rows, wRow, cols, 1)
	routinesFor[W]().copyRows(dst, dstRow, w, wRow, rows, cols)
}

// Transpose sets dst[j·dstRow + i] to w[i·wRow + j], for i < rows and j < cols.
// It does no cache blocking.
func Transpose[W Weight](dst []float32, dstRow int, w []W, wRow, rows, cols int) {
	if rows <= 0 || cols <= 0 {
		return
	}
	checkMatrix(dst, cols, dstRow, rows, 1)
	checkMatrix(w, rows, wRow, cols, 1)
	routinesFor[W]().transpose(dst, dstRow, w, wRow, rows, cols)
}

// Dots multiplies a few rows by weights stored as [out, in], which it reads
// from memory once. For i < m and j < n it sets dst[i·dstRow + j] to the sum
// over p < k of x[i·xRow + p] · w[j·wRow + p]. k is positive. It is
// fastest when wRow is k.
//
// Term p goes to partial sum p % Lanes, and then the upper half of the partial
// sums is added to the lower until one is left. A result of zero is +0. So the
// bits depend neither on m and n nor on W.
func Dots[W Weight](dst []float32, dstRow int, x []float32, xRow int, w []W, wRow, m, n, k int) {
	if m <= 0 || n <= 0 {
		return
	}
	checkMatrix(dst, m, dstRow, n, 1)
	checkMatrix(x, m, xRow, k, 1)
	checkMatrix(w, n, wRow, k, 1)
	// The routine passes over four rows of w once for each three of x. Fetching the next four
	// evenly through all the passes, and not in the first, hides the memory behind the arithmetic.
	const passRows, lines = 3, 4 * 64
	routinesFor[W]().dots(dst, dstRow, x, xRow, w, wRow, m, n, k, lines/((m+passRows-1)/passRows))
}

// Lanes returns the number of partial sums in Dots.
func Lanes() int { return use.lanes }

// DotsTransposed is Dots, bit for bit, for weights stored as [in, out]: the
// terms are x[i·xRow + p] · w[p·wRow + j]. scratch holds Lanes · m · n elements.
func DotsTransposed[W Weight](dst []float32, dstRow int, x []float32, xRow int, w []W, wRow, m, n, k int, scratch []float32) {
	if m <= 0 || n <= 0 {
		return
	}
	lanes, size := use.lanes, m*n
	sums := first(scratch, lanes*size)
	clear(sums)
	for l := range min(lanes, k) {
		// The first row of x reads these rows of w in order, which brings them into the cache for the others.
		terms := (k - l + lanes - 1) / lanes
		Axpys(sums[l*size:][:n], x[l:], lanes, w[l*wRow:], lanes*wRow, terms)
		if m > 1 {
			AddProducts(sums[l*size+n:], n, x[xRow+l:], xRow, lanes, w[l*wRow:], lanes*wRow, m-1, n, terms)
		}
	}
	for h := lanes / 2 * size; h >= size; h /= 2 {
		Add(sums[:h], sums, sums[h:])
	}
	for i := range m {
		AddScalar(first(dst[i*dstRow:], n), sums[i*n:], 0) // −0 becomes +0
	}
}

// Axpys adds x[p·xStep] · w[p·wRow + j] to each dst[j], for each p < k in turn.
// Starting from zeros, it gives the bits that Gemm does.
func Axpys[W Weight](dst, x []float32, xStep int, w []W, wRow, k int) {
	if len(dst) == 0 || k <= 0 {
		return
	}
	checkMatrix(x, k, xStep, 1, 1)
	checkMatrix(w, k, wRow, len(dst), 1)
	routinesFor[W]().axpys(dst, x, xStep, w, wRow, k)
}

// AddProducts is Axpys, bit for bit, for m rows of x and of c, which has n columns. All
// sizes are positive. It goes down NR columns of w at a time, so w should be narrow or in the cache.
func AddProducts[W Weight](c []float32, cRow int, x []float32, xRow, xStep int, w []W, wRow, m, n, k int) {
	checkMatrix(c, m, cRow, n, 1)
	checkMatrix(x, m, xRow, k, xStep)
	checkMatrix(w, k, wRow, n, 1)
	for j, r := 0, routinesFor[W](); j < n; j += use.nr {
		r.addProducts(c[j:], cRow, x, xRow, xStep, w[j:], wRow, m, min(use.nr, n-j), k)
	}
}
