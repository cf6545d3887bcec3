package kernels

import (
	"slices"
	"unsafe"

	"github.com/reprise/reprise/backend/cpu/internal/simd"
	"github.com/reprise/reprise/backend/cpu/internal/tile"
	"github.com/reprise/reprise/internal/ir"
	"github.com/reprise/reprise/internal/kernel"
)

// productCut is how a product's depth is cut up, which decides the order of its
// additions. Each block is summed from zero by the method. A part's blocks are
// added in order, and then so are the parts.
type productCut struct {
	value          int // the product
	dtype          ir.DType
	method         method
	batch, outputs int // outputs in each batch
	depth          int
	block          int // in points
	part           int // in blocks
	parts          int
}

const (
	fewRows    = 8    // a product with no more rows or columns is bound by reading the other factor
	gemmDepth  = 256  // a block, of which a panel of the right factor fits in L1
	dotsDepth  = 4096 // a block, when there are few rows
	fewOutputs = 8192 // too few to share among threads
	minPart    = 1024 // the least depth that is worth a task
	maxParts   = 64
)

func cutProduct(k *kernel.Kernel) productCut {
	m, n := k.Extent(kernel.Row), k.Extent(kernel.Col)
	c := productCut{batch: k.Extent(kernel.Batch), outputs: m * n, depth: k.Extent(kernel.Depth), block: gemmDepth}
	c.value = slices.IndexFunc(k.Values, func(v kernel.Value) bool { return v.Op == ir.MatMul })
	c.dtype = k.Values[c.value].DType
	switch few := min(m, n); {
	case c.dtype != ir.Float32:
		c.method = integers
	case few <= fewRows && c.depth >= 16*few:
		c.method, c.block = dots, dotsDepth
	case simd.Assembly():
		c.method = packed
	default:
		c.method = viaBLAS
	}
	c.block = evenly(c.depth, c.block, 16)
	blocks := ceil(c.depth, c.block)
	c.part = blocks
	if c.batch*c.outputs <= fewOutputs {
		c.part = max(ceil(minPart, c.block), ceil(blocks, maxParts))
	}
	c.parts = ceil(blocks, c.part)
	return c
}

func (c productCut) scratch() int {
	if c.parts == 1 {
		return 0
	}
	return c.parts * c.batch * c.outputs * c.dtype.Size()
}

// matmul computes a product in patches, each of which is one thread's task. For
// each block of depth it prepares the right factor once, and multiplies strips
// of the left by it. After the last block the stores follow each strip while it
// is in cache.
//
// The left factor is whichever of the kernel's two makes that cheaper. The bits
// are the same, since the factors of each term commute.
type matmul struct {
	productCut
	left, right   *factor
	height, width int // of a patch
	strip         int // rows

	stores     *tile.Program
	tile       tile.Layout
	transposed bool    // the stores' rows are the product's columns
	direct     *target // if the product is all that is stored, and can be summed in place

	add func(dst, src unsafe.Pointer, n int) // for the parts
}

// target is a matrix in an operand, with contiguous rows.
type target struct {
	operand, offset, stride int
	batch                   tile.Walk
}

func newMatMul(k *kernel.Kernel, threads int) Kernel {
	mm := &matmul{productCut: cutProduct(k)}
	mm.add = tile.Joiner(ir.ReduceSum, mm.dtype)
	args := k.Values[mm.value].Args
	mm.left, mm.right = newFactor(k, args[0], kernel.Row), newFactor(k, args[1], kernel.Col)

	rows, cols := dimsOf(k, kernel.Row), dimsOf(k, kernel.Col)
	accesses := storeAccesses(k)
	if walkCost(k, rows, accesses) < walkCost(k, cols, accesses) {
		rows, cols, mm.left, mm.right = cols, rows, mm.right, mm.left
	}
	if mm.transposed = mm.betterTransposed(); mm.transposed {
		mm.left, mm.right = mm.right, mm.left
	}
	mm.choosePatches(threads, len(accesses))

	mm.tile = layout(k, rows, cols, mm.width, 2*tilePoints)
	if mm.transposed {
		mm.tile = layout(k, rows, cols, mm.strip, 2*tilePoints)
	} else if mm.parts == 1 {
		mm.direct = directTarget(k, mm.value, rows, cols)
	}
	mm.tile.Fixed = dimsOf(k, kernel.Batch)
	mm.stores = tile.Compile(k, tile.Spec{Layout: mm.tile, Inputs: []int{mm.value}, Stores: true})
	return mm
}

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

// choosePatches takes the number of accesses that the stores make for an output.
func (mm *matmul) choosePatches(threads, accesses int) {
	m, n, unit := mm.left.lines, mm.right.lines, simd.NR()
	width := min(max(gemmDepth*maxWidth/mm.block, unit), tilePoints)
	if mm.method == dots && mm.right.program == nil {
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
		if patches >= 4*threads || patches >= 2*threads && patches%threads == 0 || !canLower && !canNarrow {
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
	mm.strip = evenly(mm.height, min(max(maxStrip*maxWidth/mm.width, 4*simd.MR), maxStrip), simd.MR)
	if mm.transposed {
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

func directTarget(k *kernel.Kernel, product int, rows, cols []int) *target {
	s := &k.Stores[0]
	if len(k.Stores) > 1 || s.Value != product || s.Dynamic.Limit > 0 {
		return nil
	}
	down, across := tile.NewWalk(k, rows, s.Index), tile.NewWalk(k, cols, s.Index)
	width, step := across.Run()
	_, stride := down.Run()
	if rows == nil {
		stride = width
	}
	if !down.Linear() || !across.Linear() || step != 1 || stride < width {
		return nil
	}
	return &target{s.Operand, s.Index.Offset, stride, tile.NewWalk(k, dimsOf(k, kernel.Batch), s.Index)}
}

func (mm *matmul) run(t *Team) {
	t.share(mm, mm.patches(), mm.patchCost())
	if mm.parts > 1 {
		t.share((*partSum)(mm), mm.batch, float64(mm.outputs*(mm.parts+mm.stores.Cost)))
	}
}

func (mm *matmul) do(t *Team, w *worker, first, end int) {
	m, n := mm.left.lines, mm.right.lines
	down, across := ceil(m, mm.height), ceil(n, mm.width)
	for unit := first; unit < end; unit++ {
		i, j, rest := unit/across%down*mm.height, unit%across*mm.width, unit/across/down
		at := tile.Tile{Row: i, Height: min(mm.height, m-i), Col: j, Width: min(mm.width, n-j)}
		mm.patch(t, w, rest/mm.parts, rest%mm.parts, at)
	}
}

// The uses of a worker's machines, which are the first three, and buffers.
const (
	forLeft = iota
	forRight
	forStores
	forSums
	forPackedLeft
	forPackedRight
	forBlockSums
	forLanes
)

// sums is a matrix in which a product is added up.
type sums struct {
	data         unsafe.Pointer
	stride, size int // in elements, and of one
}

func (s sums) from(row, col int) sums {
	s.data = unsafe.Add(s.data, (row*s.stride+col)*s.size)
	return s
}

// rowsOf returns the memory that some rows of s span.
func rowsOf[T any](s sums, height, width int) []T {
	return tile.Slice[T](s.data, (height-1)*s.stride+width)
}

// partial returns the place in scratch of one part of a batch's product.
func (mm *matmul) partial(t *Team, batch, part int) sums {
	return sums{t.scratch, mm.right.lines, mm.dtype.Size()}.from((batch*mm.parts+part)*mm.left.lines, 0)
}

func (mm *matmul) patch(t *Team, w *worker, batch, part int, at tile.Tile) {
	left, right := mm.left.begin(t, w, forLeft, batch), mm.right.begin(t, w, forRight, batch)
	blocks := min(mm.part, ceil(mm.depth, mm.block)-part*mm.part)

	c := sums{size: mm.dtype.Size()}
	stores := mm.parts == 1 && mm.direct == nil
	oneStrip := stores && blocks == 1 // so all strips can use the same memory
	switch d := mm.direct; {
	case stores:
		rows := at.Height
		if oneStrip {
			rows = mm.strip
		}
		c.data, c.stride = unsafe.Pointer(&buffer[byte](w, forSums, rows*at.Width*c.size)[0]), at.Width
		w.machines[forStores].Begin(mm.stores, t.operands, batch)
	case d != nil:
		c.data, c.stride = unsafe.Add(t.operands[d.operand], (d.offset+d.batch.At(batch))*c.size), d.stride
		c = c.from(at.Row, at.Col)
	default:
		c = mm.partial(t, batch, part).from(at.Row, at.Col)
	}

	for b := range blocks {
		from := (part*mm.part + b) * mm.block
		depth := min(mm.block, mm.depth-from)
		prepared := mm.method.prepare(w, right.fetch(at.Col, at.Width, from, depth), at.Height)
		for i := 0; i < at.Height; i += mm.strip {
			strip, height := c, min(mm.strip, at.Height-i)
			if !oneStrip {
				strip = c.from(i, 0)
			}
			mm.method.multiply(w, strip, left.fetch(at.Row+i, height, from, depth), &prepared, b > 0)
			if stores && b == blocks-1 {
				mm.store(w, strip, tile.Tile{Row: at.Row + i, Height: height, Col: at.Col, Width: at.Width})
			}
		}
	}
}

// store runs the kernel's stores on a finished region of the product.
func (mm *matmul) store(w *worker, c sums, at tile.Tile) {
	if mm.transposed {
		flipped := buffer[float32](w, forBlockSums, at.Height*at.Width)
		simd.Transpose(flipped, at.Height, rowsOf[float32](c, at.Height, at.Width), c.stride, at.Height, at.Width)
		c.data, c.stride = unsafe.Pointer(&flipped[0]), at.Height
		at = tile.Tile{Row: at.Col, Height: at.Width, Col: at.Row, Width: at.Height}
	}
	m := &w.machines[forStores]
	sweep(m, &m.In[0], tile.Block{Data: c.data, Stride: c.stride * c.size}, c.size, at, mm.tile.Height, mm.tile.Width)
}

// partSum is the second pass of a product whose depth is in several parts.
type partSum matmul

func (p *partSum) do(t *Team, w *worker, first, end int) {
	mm := (*matmul)(p)
	for batch := first; batch < end; batch++ {
		total := mm.partial(t, batch, 0)
		for part := 1; part < mm.parts; part++ {
			mm.add(total.data, mm.partial(t, batch, part).data, mm.outputs)
		}
		w.machines[forStores].Begin(mm.stores, t.operands, batch)
		mm.store(w, total, tile.Tile{Height: mm.left.lines, Width: mm.right.lines})
	}
}
