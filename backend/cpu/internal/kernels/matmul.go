package kernels

import (
	"slices"
	"unsafe"

	"github.com/reprise/reprise/backend/cpu/internal/simd"
	"github.com/reprise/reprise/backend/cpu/internal/tile"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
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

	widenedDepth = 768 // a block of 16-bit fields, of which a panel still fits in L1

	deepOutputs = 64 // for each point of depth, up to which a product is summed in halves
)

func cutProduct(k *kernel.Kernel) productCut {
	m, n := k.Extent(kernel.Row), k.Extent(kernel.Col)
	c := productCut{batch: k.Extent(kernel.Batch), outputs: m * n, depth: k.Extent(kernel.K), block: gemmDepth}
	c.value = slices.IndexFunc(k.Values, func(v kernel.Value) bool { return v.Op == ir.MatMul })
	c.dtype = k.Values[c.value].DType
	switch few := min(m, n); {
	case c.dtype != ir.Float32:
		c.method = integers
	case k.Integer && few > fewRows && simd.FastBlocks():
		c.method, c.block = widened, widenedDepth
	case few <= fewRows && c.depth >= 16*few:
		c.method, c.block = dots, dotsDepth
	case simd.Assembly():
		c.method = packed
	default:
		c.method = viaBLAS
	}
	c.block = evenly(c.depth, c.block, simd.BlockSize)
	blocks := ceil(c.depth, c.block)
	c.part = blocks
	switch {
	case c.batch*c.outputs <= fewOutputs:
		c.part = max(ceil(minPart, c.block), ceil(blocks, maxParts))
	case c.method == packed && c.batch == 1 && c.depth >= minPart && c.outputs/deepOutputs <= c.depth:
		// The gradient of a weight sums over a batch. In halves, threads read
		// the examples that they made, which are still in their own caches.
		c.part = ceil(blocks, 2)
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

	stores     *tile.Program // nil if summing the product in place does it all
	tile       tile.Layout
	transposed bool    // the stores' rows are the product's columns
	direct     *target // if the product is summed in an operand

	add func(dst, src unsafe.Pointer, n int) // for the parts
}

// target is a matrix in an operand, with contiguous rows.
type target struct {
	origin
	stride int
}

func newMatMul(k *kernel.Kernel, threads int) Kernel {
	mm := &matmul{productCut: cutProduct(k)}
	mm.add = tile.Joiner(ir.ReduceSum, mm.dtype)
	args := k.Values[mm.value].Args
	mm.left, mm.right = newFactor(k, args[0], kernel.Row), newFactor(k, args[1], kernel.Col)
	mm.left.widens, mm.right.widens = mm.method == widened, mm.method == widened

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
	}
	mm.tile.Fixed = dimsOf(k, kernel.Batch)
	spec := tile.Spec{Layout: mm.tile, Inputs: []int{mm.value}, Stores: true}
	if s := holder(k, mm.value); s != nil && !mm.transposed && mm.parts == 1 {
		if mm.direct = newTarget(k, s, rows, cols); mm.direct != nil {
			spec.Holder = s
		}
	}
	if mm.direct == nil || len(k.Stores) > 1 || spec.Holder.Value != mm.value {
		mm.stores = tile.Compile(k, spec)
	}
	if mm.isSmall() {
		return (*smallProducts)(mm)
	}
	return mm
}

// holder returns a store in whose place the product can be summed, or nil. That
// saves a copy if the product itself is stored. It pays otherwise too, since
// the stores' cache misses then hide behind the multiplications.
func holder(k *kernel.Kernel, product int) *kernel.Store {
	fits := func(s kernel.Store) bool {
		return !k.Operands[s.Operand].Read && k.Values[s.Value].DType == k.Values[product].DType && s.Dynamic.Limit == 0
	}
	i := slices.IndexFunc(k.Stores, func(s kernel.Store) bool { return s.Value == product })
	passesOn := func(v kernel.Value) bool {
		return (v.Op == ir.Where || v.Op == ir.Cast) && slices.Contains(v.Args, product)
	}
	if i < 0 && (len(k.Stores) == 1 || !slices.ContainsFunc(k.Values, passesOn)) {
		i = slices.IndexFunc(k.Stores, fits)
	}
	if i < 0 || !fits(k.Stores[i]) {
		return nil
	}
	return &k.Stores[i]
}

// newTarget returns nil unless the rows of s are contiguous and evenly spaced.
func newTarget(k *kernel.Kernel, s *kernel.Store, rows, cols []int) *target {
	down, across := tile.NewWalk(k, rows, s.Index), tile.NewWalk(k, cols, s.Index)
	width, step := across.Run()
	_, stride := down.Run()
	if rows == nil {
		stride = width
	}
	if !down.Linear() || !across.Linear() || step != 1 || stride < width {
		return nil
	}
	return &target{newOrigin(k, &s.Access), stride}
}

func (mm *matmul) run(t *Team) {
	t.share(mm, mm.patches(), mm.patchCost())
	if mm.parts > 1 {
		rows := mm.sumRows()
		t.share((*partSum)(mm), mm.batch*ceil(mm.left.lines, rows), float64(rows*mm.right.lines*(mm.parts+mm.stores.Cost)))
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
	forStagedLeft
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
	stores := mm.parts == 1 && mm.stores != nil
	if stores {
		w.machines[forStores].Begin(mm.stores, t.operands, batch)
	}
	oneStrip := false // all strips use the same memory
	switch d := mm.direct; {
	case d == nil && mm.parts == 1:
		rows := at.Height
		if oneStrip = blocks == 1; oneStrip {
			rows = mm.strip
		}
		c.data, c.stride = unsafe.Pointer(&buffer[byte](w, forSums, rows*at.Width*c.size)[0]), at.Width
	case d != nil:
		c.data, c.stride = d.start(t, batch), d.stride
		c = c.from(at.Row, at.Col)
	default:
		c = mm.partial(t, batch, part).from(at.Row, at.Col)
	}

	for b := 0; b < blocks && !t.stopped(); b++ {
		from := (part*mm.part + b) * mm.block
		depth := min(mm.block, mm.depth-from)
		prepared := rightBlock{matrix: matrix{lines: at.Width}, stream: right, first: at.Col, from: from}
		if !mm.streams() {
			prepared = mm.method.prepare(w, right.fetch(at.Col, at.Width, from, depth), at.Height)
		}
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
	rows := mm.sumRows()
	bands := ceil(mm.left.lines, rows)
	for unit := first; unit < end; unit++ {
		batch, row := unit/bands, unit%bands*rows
		at := tile.Tile{Row: row, Height: min(rows, mm.left.lines-row), Width: mm.right.lines}
		total := mm.partial(t, batch, 0).from(row, 0)
		for part := 1; part < mm.parts; part++ {
			mm.add(total.data, mm.partial(t, batch, part).from(row, 0).data, at.Height*at.Width)
		}
		w.machines[forStores].Begin(mm.stores, t.operands, batch)
		mm.store(w, total, at)
	}
}

// sumRows returns how many rows of the parts are added up at a time.
func (mm *matmul) sumRows() int { return min(ceil(4*tilePoints, mm.right.lines), mm.left.lines) }

// smallProducts is a batch of plain products that need no blocks or packing.
type smallProducts matmul

func (mm *matmul) isSmall() bool {
	const most = 4096 // elements in a factor
	plain := func(f *factor) bool { return f.plain() && f.dtype == ir.Float32 && f.lines <= most/mm.depth }
	return mm.method == packed && mm.block == mm.depth && mm.stores == nil && mm.patches() == mm.batch &&
		plain(mm.left) && plain(mm.right) && mm.right.lineStep == 1
}

func (p *smallProducts) run(t *Team) { t.share(p, p.batch, (*matmul)(p).patchCost()) }

func (p *smallProducts) do(t *Team, _ *worker, first, end int) {
	a, b, c := p.left, p.right, p.direct
	aLen, bLen := (a.lines-1)*a.lineStep+(p.depth-1)*a.step+1, b.lines+(p.depth-1)*b.step
	cLen := (a.lines-1)*c.stride + b.lines
	for batch := first; batch < end; batch++ {
		simd.Gemm(tile.Slice[float32](c.start(t, batch), cLen), c.stride,
			simd.StridedLeft(tile.Slice[float32](a.start(t, batch), aLen), a.lineStep, a.step),
			simd.StridedRight(tile.Slice[float32](b.start(t, batch), bLen), b.step),
			a.lines, b.lines, p.depth, false)
	}
}
