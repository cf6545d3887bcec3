package kernels

import (
	"slices"
	"unsafe"

	"github.com/reprise/reprise/backend/cpu/internal/simd"
	"github.com/reprise/reprise/backend/cpu/internal/tile"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
)

// matmul is a cache-blocked GEMM. The result is divided into macro-tiles, each of
// which is one thread's task:
//
//	for each block of K:
//		fetch the block of the right operand, and pack it
//		for each strip of rows:
//			fetch the strip of the left operand
//			run the micro-kernel, adding to the strip of the result
//			after the last block, run the epilogue while the strip is in cache
//
// The left operand is whichever of the kernel's two makes that cheaper. The bits
// are the same, since multiplication commutes.
type matmul struct {
	gemmSplit
	left, right   *gemmOperand
	height, width int // of a macro-tile
	strip         int // rows

	epilogue   *tile.Program // nil if accumulating in the output leaves nothing to do
	tile       tile.Layout
	transposed bool    // it computes the transpose, which runEpilogue turns back
	direct     *target // the output in which the result accumulates, or nil

	add func(dst, src unsafe.Pointer, n int) // for split-K
}

// target is a matrix in an operand, with contiguous rows.
type target struct {
	origin
	stride int
}

func newMatMul(k *kernel.Kernel, threads int) Kernel {
	mm := &matmul{gemmSplit: splitGEMM(k)}
	mm.add = tile.Joiner(ir.ReduceSum, mm.dtype)
	args := k.Values[mm.value].Args
	mm.left, mm.right = newGEMMOperand(k, args[0], kernel.Row), newGEMMOperand(k, args[1], kernel.Col)

	rows, cols := dimsOf(k, kernel.Row), dimsOf(k, kernel.Col)
	accesses := storeAccesses(k)
	exchanged := walkCost(k, rows, accesses) < walkCost(k, cols, accesses)
	if exchanged {
		rows, cols, mm.left, mm.right = cols, rows, mm.right, mm.left
	}
	if mm.transposed = mm.betterTransposed(exchanged); mm.transposed {
		mm.left, mm.right = mm.right, mm.left
	}
	mm.chooseTiling(threads, len(accesses))

	mm.tile = layout(k, rows, cols, mm.width, 2*tilePoints)
	if mm.transposed {
		mm.tile = layout(k, rows, cols, mm.strip, 2*tilePoints)
	}
	mm.tile.Fixed = dimsOf(k, kernel.Batch)
	spec := tile.Spec{Layout: mm.tile, Inputs: []int{mm.value}, Stores: true}
	if s := holder(k, mm.value); s != nil && !mm.transposed && mm.splits == 1 && mm.method != blockDots {
		if mm.direct = newTarget(k, s, rows, cols); mm.direct != nil {
			spec.Holder = s
		}
	}
	if mm.direct == nil || len(k.Stores) > 1 || spec.Holder.Value != mm.value {
		mm.epilogue = tile.Compile(k, spec)
	}
	if mm.method == blockDots {
		return (*integerGEMM)(mm)
	}
	if mm.isSmall() {
		return (*smallGEMMs)(mm)
	}
	return mm
}

// holder returns a store in whose memory the result can accumulate, or nil. That
// saves a copy if the result itself is stored. It pays otherwise too, since the
// epilogue's cache misses then hide behind the multiplications.
func holder(k *kernel.Kernel, result int) *kernel.Store {
	fits := func(s kernel.Store) bool {
		return !k.Operands[s.Operand].Read && k.Values[s.Value].DType == k.Values[result].DType && s.Dynamic.Limit == 0
	}
	i := slices.IndexFunc(k.Stores, func(s kernel.Store) bool { return s.Value == result })
	passesOn := func(v kernel.Value) bool {
		return (v.Op == ir.Where || v.Op == ir.Cast) && slices.Contains(v.Args, result)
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
	t.share(mm, mm.macroTiles(), mm.macroTileCost())
	if mm.splits > 1 {
		rows := mm.sumRows()
		t.share((*splitKSum)(mm), mm.batch*ceil(mm.left.lines, rows), float64(rows*mm.right.lines*(mm.splits+mm.epilogue.Cost)))
	}
}

func (mm *matmul) do(t *Team, w *worker, first, end int) {
	for unit := first; unit < end; unit++ {
		at, rest := mm.locate(unit)
		mm.macroTile(t, w, rest/mm.splits, rest%mm.splits, at)
	}
}

// locate returns a macro-tile's place in the result, and the index of its batch and split.
func (mm *matmul) locate(unit int) (at tile.Tile, rest int) {
	m, n := mm.left.lines, mm.right.lines
	down, across := ceil(m, mm.height), ceil(n, mm.width)
	i, j := unit/across%down*mm.height, unit%across*mm.width
	return tile.Tile{Row: i, Height: min(mm.height, m-i), Col: j, Width: min(mm.width, n-j)}, unit / across / down
}

// The indices of a worker's buffers. The first three index its machines too.
const (
	forLeft = iota
	forRight
	forEpilogue
	forSums
	forPackedLeft
	forPackedRight
	forBlockSums
	forLanes
	forStagedLeft
)

// sums is a matrix in which a result accumulates.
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

// partial returns the place in scratch of one split of a batch's result.
func (mm *matmul) partial(t *Team, batch, split int) sums {
	return sums{t.scratch, mm.right.lines, mm.dtype.Size()}.from((batch*mm.splits+split)*mm.left.lines, 0)
}

func (mm *matmul) macroTile(t *Team, w *worker, batch, split int, at tile.Tile) {
	left, right := mm.left.begin(t, w, forLeft, batch), mm.right.begin(t, w, forRight, batch)
	blocks := min(mm.splitBlocks, ceil(mm.k, mm.block)-split*mm.splitBlocks)

	c := sums{size: mm.dtype.Size()}
	epilogue := mm.splits == 1 && mm.epilogue != nil
	if epilogue {
		w.machines[forEpilogue].Begin(mm.epilogue, t.operands, batch)
	}
	oneStrip := false // all strips use the same memory
	switch d := mm.direct; {
	case d == nil && mm.splits == 1:
		rows := at.Height
		if oneStrip = blocks == 1; oneStrip {
			rows = mm.strip
		}
		c.data, c.stride = unsafe.Pointer(&buffer[byte](w, forSums, rows*at.Width*c.size)[0]), at.Width
	case d != nil:
		c.data, c.stride = d.start(t, batch), d.stride
		c = c.from(at.Row, at.Col)
	default:
		c = mm.partial(t, batch, split).from(at.Row, at.Col)
	}

	for b := 0; b < blocks && !t.stopped(); b++ {
		from := (split*mm.splitBlocks + b) * mm.block
		k := min(mm.block, mm.k-from)
		prepared := rightBlock{matrix: matrix{lines: at.Width}, stream: right, first: at.Col, from: from}
		if !mm.streams() {
			prepared = mm.method.prepare(w, right.fetch(at.Col, at.Width, from, k), at.Height)
		}
		for i := 0; i < at.Height; i += mm.strip {
			strip, height := c, min(mm.strip, at.Height-i)
			if !oneStrip {
				strip = c.from(i, 0)
			}
			mm.method.multiply(w, strip, left.fetch(at.Row+i, height, from, k), &prepared, b > 0)
			if epilogue && b == blocks-1 {
				mm.runEpilogue(w, strip, tile.Tile{Row: at.Row + i, Height: height, Col: at.Col, Width: at.Width})
			}
		}
	}
}

// runEpilogue runs the epilogue on a finished region of the result.
func (mm *matmul) runEpilogue(w *worker, c sums, at tile.Tile) {
	if mm.transposed {
		flipped := buffer[float32](w, forBlockSums, at.Height*at.Width)
		simd.Transpose(flipped, at.Height, rowsOf[float32](c, at.Height, at.Width), c.stride, at.Height, at.Width)
		c.data, c.stride = unsafe.Pointer(&flipped[0]), at.Height
		at = tile.Tile{Row: at.Col, Height: at.Width, Col: at.Row, Width: at.Height}
	}
	m := &w.machines[forEpilogue]
	runTiles(m, &m.In[0], tile.Block{Data: c.data, Stride: c.stride * c.size}, c.size, at, mm.tile.Height, mm.tile.Width)
}

// splitKSum is the second pass of split-K: it adds the splits, and runs the epilogue.
type splitKSum matmul

func (p *splitKSum) do(t *Team, w *worker, first, end int) {
	mm := (*matmul)(p)
	rows := mm.sumRows()
	bands := ceil(mm.left.lines, rows)
	for unit := first; unit < end; unit++ {
		batch, row := unit/bands, unit%bands*rows
		at := tile.Tile{Row: row, Height: min(rows, mm.left.lines-row), Width: mm.right.lines}
		total := mm.partial(t, batch, 0).from(row, 0)
		for split := 1; split < mm.splits; split++ {
			mm.add(total.data, mm.partial(t, batch, split).from(row, 0).data, at.Height*at.Width)
		}
		w.machines[forEpilogue].Begin(mm.epilogue, t.operands, batch)
		mm.runEpilogue(w, total, at)
	}
}

// sumRows returns how many rows of the splits are added up at a time.
func (mm *matmul) sumRows() int { return min(ceil(4*tilePoints, mm.right.lines), mm.left.lines) }

// smallGEMMs is a batch of plain GEMMs that need no blocks or packing.
type smallGEMMs matmul

func (mm *matmul) isSmall() bool {
	const most = 4096 // elements in an operand
	plain := func(f *gemmOperand) bool { return f.plain() && f.dtype == ir.Float32 && f.lines <= most/mm.k }
	return mm.method == packed && mm.block == mm.k && mm.epilogue == nil && mm.macroTiles() == mm.batch &&
		plain(mm.left) && plain(mm.right) && mm.right.lineStep == 1
}

func (p *smallGEMMs) run(t *Team) { t.share(p, p.batch, (*matmul)(p).macroTileCost()) }

func (p *smallGEMMs) do(t *Team, _ *worker, first, end int) {
	a, b, c := p.left, p.right, p.direct
	aLen, bLen := (a.lines-1)*a.lineStep+(p.k-1)*a.step+1, b.lines+(p.k-1)*b.step
	cLen := (a.lines-1)*c.stride + b.lines
	for batch := first; batch < end; batch++ {
		simd.Gemm(tile.Slice[float32](c.start(t, batch), cLen), c.stride,
			simd.StridedLeft(tile.Slice[float32](a.start(t, batch), aLen), a.lineStep, a.step),
			simd.StridedRight(tile.Slice[float32](b.start(t, batch), bLen), b.step),
			a.lines, b.lines, p.k, false)
	}
}
