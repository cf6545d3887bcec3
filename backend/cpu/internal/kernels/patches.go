package kernels

import "github.com/reprise/reprise/backend/cpu/internal/simd"

// Rough cycles for one element, by which the layout of a product is chosen.
const (
	multiplying = 1.0 / 16
	rereading   = 0.1
	copying     = 0.25
	transposing = 0.5
	computing   = 1.5
)

// costs returns what it takes to get an element of f ready on each side.
func (f *factor) costs() (left, right float64) {
	switch {
	case f.program != nil:
		return computing, computing
	case f.across:
		return copying, copying
	case f.quantized != nil:
		return copying, copying + transposing
	}
	return rereading, transposing
}

// betterTransposed reports whether it pays to exchange the factors, and to
// transpose the product on its way to the stores.
func (mm *matmul) betterTransposed() bool {
	switch mm.method {
	case dots:
		return mm.right.lines < mm.left.lines
	case packed:
		cost := func(left, right *factor) float64 {
			leftCost, _ := left.costs()
			_, rightCost := right.costs()
			m, n := float64(left.lines), float64(right.lines)
			lanes := float64(roundUp(right.lines, simd.NR()))
			return float64(mm.depth) * (m*leftCost*max(n/maxWidth, 1) + n*rightCost*max(m/maxHeight, 1) + m*lanes*multiplying)
		}
		return cost(mm.right, mm.left)+2*transposing*float64(mm.outputs) < cost(mm.left, mm.right)
	}
	return false
}

// The largest patch and strip, for a block of full depth. Such a block of the
// right factor, and a strip of the left factor and of the product, fit in L2.
const (
	maxHeight = 86 * simd.MR
	maxWidth  = 256
	maxStrip  = 8 * simd.MR
)

// briefPatch is the work, in additions, of a patch that ends within about a
// millisecond. One such for each thread is enough, even if their speeds differ.
const briefPatch = 1 << 24

// choosePatches takes the number of accesses that the stores make for an output.
func (mm *matmul) choosePatches(threads, accesses int) {
	m, n, unit := mm.left.lines, mm.right.lines, simd.NR()
	width := min(max(gemmDepth*maxWidth/mm.block, unit), tilePoints)
	farApart := mm.method == packed && mm.left.program == nil && mm.left.step >= pageFloats
	if farApart { // packing the left factor is dear, so it is done less often
		width = min(2*width, tilePoints)
	}
	if mm.method == widened { // its left factor is widened again for each patch
		width = min(4*width, tilePoints)
	}
	if mm.method == dots && mm.right.plain() || mm.streams() {
		width = tilePoints
	}
	mm.height, mm.width = evenly(m, maxHeight, simd.MR), evenly(n, width, unit)

	// Smaller patches share out better. But lower ones prepare the right factor
	// more often, and narrower ones the left, and break up the stores' rows.
	const newRow = 100 // cycles, until the processor prefetches it
	leftCost, _ := mm.left.costs()
	_, rightCost := mm.right.costs()
	for threads > 1 && mm.patchCost() >= 4*minTask {
		patches := mm.patches()
		canLower, canNarrow := mm.height >= 4*simd.MR, mm.width >= 2*unit
		even := patches%threads == 0 && (patches >= 2*threads || mm.patchCost() <= briefPatch)
		if patches >= 4*threads || even || !canLower && !canNarrow {
			break
		}
		depth := float64(min(mm.depth, mm.part*mm.block))
		lowering := float64(mm.width) * depth * rightCost
		narrowing := float64(mm.height) * (depth*leftCost + float64(accesses*newRow))
		if canLower && (lowering < narrowing || !canNarrow) {
			mm.height = roundUp(ceil(mm.height, 2), simd.MR)
		} else {
			mm.width = roundUp(ceil(mm.width, 2), unit)
		}
	}
	mm.strip = evenly(mm.height, 2*min(max(maxStrip*maxWidth/mm.width, 4*simd.MR), maxStrip), simd.MR)
	if mm.transposed || farApart {
		mm.strip = evenly(mm.height, 2*maxStrip, 4*simd.MR)
	}
}

func (mm *matmul) patches() int {
	return mm.batch * mm.parts * ceil(mm.left.lines, mm.height) * ceil(mm.right.lines, mm.width)
}

func (mm *matmul) patchCost() float64 {
	const overhead = 1000 // of a patch, however small
	depth := min(mm.depth, mm.part*mm.block)
	return overhead + float64(mm.height+4)*float64(mm.width)*float64(depth+8)/2
}
