package kernels

import "github.com/reprise/reprise/backend/cpu/internal/simd"

// Rough cycles for one element, by which the layout of a GEMM is chosen.
const (
	rereading   = 0.1
	copying     = 0.25
	transposing = 0.5
	computing   = 1.5
)

// costs returns what it takes to fetch and pack an element of f, as the left operand
// and as the right.
func (f *gemmOperand) costs() (left, right float64) {
	switch {
	case f.windows != nil:
		return 2 * copying, copying
	case f.prologue != nil:
		return computing, computing
	case f.across:
		return copying, copying
	case f.quantized != nil:
		return copying, copying + transposing
	}
	return rereading, transposing
}

// betterTransposed reports whether it pays to exchange the operands, and to
// transpose the result before the epilogue. It is told whether they are exchanged already.
func (mm *matmul) betterTransposed(exchanged bool) bool {
	switch mm.method {
	case blockDots: // the activations are always on the left
		return exchanged
	case gemv:
		return mm.right.lines < mm.left.lines
	case packed:
		cost := func(left, right *gemmOperand) float64 {
			leftCost, _ := left.costs()
			_, rightCost := right.costs()
			m, n := float64(left.lines), float64(right.lines)
			// Two vectors are multiplied in a cycle, but a row of fewer than two takes as long.
			multiplying := float64(max(ceil(right.lines, simd.Lanes()), 2)) / 2
			return float64(mm.k) * (m*leftCost*max(n/maxWidth, 1) + n*rightCost*max(m/maxHeight, 1) + m*multiplying)
		}
		return cost(mm.right, mm.left)+2*transposing*float64(mm.outputs) < cost(mm.left, mm.right)
	}
	return false
}

// The largest macro-tile and strip, for a whole block of K. Such a block of the
// right operand, and a strip of the left operand and of the result, fit in L2.
const (
	maxHeight = 86 * simd.MR
	maxWidth  = 256
	maxStrip  = 8 * simd.MR
)

// briefMacroTile is the work, in additions, of a macro-tile that takes about a
// millisecond. One such for each thread is enough, even if their speeds differ.
const briefMacroTile = 1 << 24

// chooseTiling sets the sizes of a macro-tile and of a strip. It takes the number
// of accesses that the epilogue makes for an output.
func (mm *matmul) chooseTiling(threads, accesses int) {
	if mm.method == blockDots {
		(*integerGEMM)(mm).chooseTiling(threads)
		return
	}
	m, n, unit := mm.left.lines, mm.right.lines, simd.NR()
	width := min(max(gemmBlockK*maxWidth/mm.block, unit), tilePoints)
	farApart := mm.method == packed && mm.left.prologue == nil && mm.left.step >= pageFloats
	if farApart { // packing the left operand is costly, so it is done less often
		width = min(2*width, tilePoints)
	}
	if mm.method == gemv && mm.right.plain() || mm.streams() {
		width = tilePoints
	}
	if mm.method == gemv && mm.right.across { // each output has a partial sum for each lane, which should stay in L2
		width = min(width, 4*tilePoints/m)
	}
	if mm.method == packed && !farApart && mm.right.across && n >= 4*m { // as in a convolution of a large image
		width = min(width, maxWidth)
	}
	mm.height, mm.width = evenly(m, maxHeight, simd.MR), evenly(n, width, unit)

	// Smaller macro-tiles balance the threads better. But fewer rows mean packing the
	// right operand more often; fewer columns, the left, and shorter rows of output.
	const newRow = 100 // cycles, until the processor prefetches it
	leftCost, _ := mm.left.costs()
	_, rightCost := mm.right.costs()
	for threads > 1 && mm.macroTileCost() >= 4*minTask {
		macroTiles := mm.macroTiles()
		canLower, canNarrow := mm.height >= 4*simd.MR, mm.width >= 2*unit
		even := macroTiles%threads == 0 && (macroTiles >= 2*threads || mm.macroTileCost() <= briefMacroTile)
		if macroTiles >= 4*threads || even || !canLower && !canNarrow {
			break
		}
		k := float64(min(mm.k, mm.splitBlocks*mm.block))
		lowering := float64(mm.width) * k * rightCost
		narrowing := float64(mm.height) * (k*leftCost + float64(accesses*newRow))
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

func (mm *matmul) macroTiles() int {
	return mm.batch * mm.splits * ceil(mm.left.lines, mm.height) * ceil(mm.right.lines, mm.width)
}

func (mm *matmul) macroTileCost() float64 {
	const overhead = 1000 // of a macro-tile, however small
	k := min(mm.k, mm.splitBlocks*mm.block)
	return overhead + float64(mm.height+4)*float64(mm.width)*float64(k+8)/2
}
