package vkshaders

import (
	"cmp"
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/vkshaders/internal/arith"
	"github.com/reprise/reprise/vkshaders/internal/spirv"
	"github.com/reprise/reprise/vkshaders/shader"
)

// matrixTiles multiplies a tiled pass's GEMMs on matrix units, from Float16 operands into
// Float32 sums. A row has one vector in the forward pass and two in the backward passes.
// Those are padded to one width, laid end to end, and cut into equal shares. A subgroup
// keeps one share of a few rows in registers, and a like share of their sums. For each step:
//
//  1. the workgroup stages the columns' vectors;
//  2. each subgroup multiplies its share, and stores the products in its share's plane;
//  3. each invocation adds up the planes for a run of one row, and the pass makes weights of those;
//  4. it stores the weights in their place, and the workgroup stages the vectors to be summed, transposed;
//  5. each subgroup multiplies the weights by its share of those.
//
// Only the driver knows which elements of a matrix an invocation holds, so whatever
// depends on a row or a column goes through shared memory.
type matrixTiles struct {
	*tiledFlash
	matrixShares
	stage, planes spirv.Array // of 16-byte cells
	band, share   value       // the subgroup's first row, and its share
}

// matrixShares is the part of a flashConfig that is for matrix units.
type matrixShares struct {
	shape    shader.MatrixShape
	subgroup int
	vectors  int // of a row
	padded   int // their width
	shares   int
}

const (
	// matrixSpan is the most rows of a workgroup. One with fewer steps through the columns of
	// the span that it is in, so that every config has the same tiles and gives the same bits.
	matrixSpan = 64

	// weightBoost multiplies the softmax's weights, which are at most 1, before they are
	// rounded. Those of a long sequence would otherwise be subnormal.
	weightBoost = 1 << 12
)

// matrixRows returns the rows that a workgroup on matrix units may have, the default
// first, or nil if the attention is not to run on them.
func (l *lowering) matrixRows(a *kernel.AttentionSpec, backward bool) []int {
	if !a.Half || l.Plain || l.Software || l.attentionMatrix() == (shader.MatrixShape{}) ||
		!l.takes(cooperative{}, l.preference().subgroup > 0 && queryRows(a) > fewRows) {
		return nil
	}
	var all []int
	for rows := matrixSpan; rows >= l.attentionMatrix().M; rows /= 2 {
		s := l.chooseMatrixFlash(a, backward, rows)
		if s.step <= s.size() && s.size() <= l.MaxInvocations && holdsSubgroups(s.size(), s.matrix.subgroup) && s.matrixBytes() <= l.MaxSharedBytes {
			all = append(all, rows)
		}
	}
	// Halving the rows doubles the staging, so it is only for a GPU that would be idle.
	if len(all) > 1 && all[0] == matrixSpan && (queryRows(a) <= all[1] || starved(a, queryRows(a), all[0])) {
		all[0], all[1] = all[1], all[0]
	}
	return all
}

// attentionMatrix returns the device's largest shape whose sides are 8 or 16, or zero.
func (l *lowering) attentionMatrix() (best shader.MatrixShape) {
	for _, s := range l.Matrices {
		usable := !slices.ContainsFunc([]int{s.M, s.N, s.K}, func(n int) bool { return n != 8 && n != 16 })
		if usable && l.Subgroups && s.M <= l.attentionSubgroup() && s.M*s.N*s.K > best.M*best.N*best.K {
			best = s
		}
	}
	return best
}

func (l *lowering) attentionSubgroup() int {
	return min(max(cmp.Or(l.preference().subgroup, l.SubgroupSize), l.MinSubgroup), l.MaxSubgroup)
}

func (l *lowering) chooseMatrixFlash(a *kernel.AttentionSpec, backward bool, rows int) flashConfig {
	const mostSums, mostStaged = 64, 32 * 256 // in an invocation's registers; halves in a step
	m, width := matrixShares{shape: l.attentionMatrix(), subgroup: l.attentionSubgroup(), vectors: 1 + ir.Flag(backward)}, max(a.Width, a.ValueWidth)
	m.shares = m.vectors * ceilPow2(ceilDiv(m.shape.M*width, mostSums*m.subgroup))
	m.padded = roundUp(width, m.shares*max(m.shape.N, m.shape.K))
	step := min(floorPow2(mostStaged/(m.vectors*m.padded)), 32)
	return flashConfig{rows: rows, held: 1, lanes: m.subgroup * m.shares / m.shape.M, step: step, matrix: m}
}

func (s flashConfig) onMatrices() bool { return s.matrix.shares > 0 }

// These are the cells from one line of shared memory to the next. Each ends in one of
// padding, which avoids bank conflicts.
func (s flashConfig) vectorPitch() int     { return s.matrix.vectors*s.matrix.padded/cellHalves + 1 }
func (s flashConfig) transposedPitch() int { return s.step/cellHalves + 1 }
func (s flashConfig) planePitch() int      { return s.step/cellFloats + 1 }

func (s flashConfig) stageCells() int {
	return max(s.step*s.vectorPitch(), s.matrix.vectors*s.matrix.padded*s.transposedPitch())
}

func (s flashConfig) planeCells() int { return s.rows * s.planePitch() }

func (s flashConfig) matrixBytes() int {
	return 16*(s.stageCells()+s.matrix.shares*s.planeCells()) + 4*s.rows
}

func newMatrixTiles(w *tiledFlash) *matrixTiles {
	subgroup, _ := w.Subgroups()
	self := subgroup.MulAdd(w.matrix.subgroup, w.SubgroupLane()) // so that a row's lanes are in one subgroup
	w.team, w.lane = self.Shr(log2(w.lanes)), self.And(w.lanes-1)
	return &matrixTiles{
		tiledFlash: w, matrixShares: w.matrix,
		stage: w.Shared(spirv.Uint4, w.stageCells()), planes: w.Shared(spirv.Uint4, w.matrix.shares*w.planeCells()),
		band: subgroup.Shr(log2(w.matrix.shares)).Mul(w.matrix.shape.M), share: subgroup.And(w.matrix.shares - 1),
	}
}

// runLen returns how many neighbouring columns an invocation has: whole cells of weights.
// If that leaves some lanes beyond the step, they touch no plane.
func (m *matrixTiles) runLen() int { return max(m.step/m.lanes, cellHalves) }

func (m *matrixTiles) hasRun() value { return below(m.lane, m.lanes, m.step/m.runLen()) }

// below returns i < n, for an i that is known to be less than a bound.
func below(i value, bound, n int) value {
	if bound <= n {
		return i.Builder().Bool(true)
	}
	return i.Less(n)
}

func (m *matrixTiles) ownColumns() (columns []value) {
	for j := range m.runLen() {
		columns = append(columns, m.lane.MulAdd(m.runLen(), j))
	}
	return columns
}

func (m *matrixTiles) acrossLanes(numbers []value, _ value, combine func(x, y value) value) []value {
	x := numbers[0]
	for mask := 1; mask < m.lanes; mask *= 2 {
		x = combine(x, x.ShuffleXor(mask))
	}
	return []value{x}
}

// inPlane returns the first cell of a row of a plane.
func (m *matrixTiles) inPlane(plane, row value) value {
	return row.MulAdd(m.planePitch(), plane.Mul(m.planeCells()))
}

// shareOf returns the elements in each share of some vectors.
func (m *matrixTiles) shareOf(vectors int) int { return vectors * m.padded / m.shares }

func (m *matrixTiles) products(rows side, pairs ...viewPair) func(columns side) [][]value {
	held, factor := m.hold(rows, pairs)
	return func(columns side) [][]value {
		perLine := m.size() / m.step
		line, lane := m.Local().Shr(log2(perLine)), m.Local().And(perLine-1)
		lines := make([][]value, len(pairs))
		for i, p := range pairs {
			lines[i] = m.loadLine(p.columns, columns.member(line), lane, perLine)
		}
		m.putLines(lines, line, lane, perLine)
		m.Barrier()
		m.acrossStep(m.shape.N, nil, func(j value, _ []value) []value {
			sum := m.ZeroMatrix()
			for i, left := range held {
				sum = sum.AddProduct(left, m.loadShare(spirv.RightMatrix, j, i))
			}
			m.planes.StoreMatrix(m.inPlane(m.share, m.band).Add(j.Shr(log2(cellFloats))), m.planePitch(), sum)
			return nil
		})
		m.Barrier()
		cells := m.loadRuns()
		if factor != (value{}) {
			scaleBy(cells, factor)
		}
		return slices.Collect(slices.Chunk(cells, m.runLen()))
	}
}

// acrossStep is a Fold over a step's columns, so many at a time. With small matrices
// it stays a loop, or the code would take long to compile.
func (m *matrixTiles) acrossStep(columns int, state []value, body func(first value, state []value) []value) []value {
	if m.step > 2*columns {
		return m.FoldRolled(0, m.step, columns, state, body)
	}
	for first := 0; first < m.step; first += columns {
		state = body(m.Uint(first), state)
	}
	return state
}

// loadShare returns matrix i of the subgroup's share of the staged vectors, from a line on.
func (m *matrixTiles) loadShare(t spirv.Type, line value, i int) value {
	cell := m.share.MulAdd(m.shareOf(m.vectors)/cellHalves, i*m.shape.K/cellHalves)
	return m.stage.LoadMatrix(t, line.MulAdd(m.vectorPitch(), cell), m.vectorPitch(), t == spirv.LeftMatrix)
}

// loadRuns returns the invocation's run of each vector's products.
func (m *matrixTiles) loadRuns() []value {
	return m.Update(m.hasRun(), repeat(m.Float(0), m.vectors*m.runLen()), func() []value {
		var runs []value
		for plane := range m.shares {
			var run []value
			for c := range m.runLen() / cellFloats {
				run = append(run, floatsOf(m.planes.Load(m.runIn(plane).Add(c)))...)
			}
			if plane%(m.shares/m.vectors) == 0 {
				runs = append(runs, run...)
				continue
			}
			for j, x := range run {
				sum := &runs[len(runs)-len(run)+j]
				*sum = sum.Add(x)
			}
		}
		return runs
	})
}

func (m *matrixTiles) runIn(plane int) value {
	return m.lane.MulAdd(m.runLen()/cellFloats, m.inPlane(m.Uint(plane), m.team))
}

// hold returns the subgroup's share of its rows' vectors. If they had to be scaled to fit
// in Float16, it also returns the factor that undoes that for the invocation's row.
func (m *matrixTiles) hold(rows side, pairs []viewPair) (held []value, factor value) {
	lines := make([][]value, len(pairs))
	for i, p := range pairs {
		if p.rows.DType == ir.Float16 {
			lines[i] = m.loadLine(p.rows, m.row(rows, 0), m.lane, m.lanes)
		} else {
			lines[i], factor = m.loadScaledLine(p.rows, m.row(rows, 0))
		}
	}
	load := func() (matrices []value) {
		for i := range m.shareOf(m.vectors) / m.shape.K {
			matrices = append(matrices, m.loadShare(spirv.LeftMatrix, m.band.And(m.step-1), i))
		}
		return matrices
	}
	// The stage has room for a step of rows at a time.
	for first := 0; first < m.rows; first += m.step {
		m.If(m.team.And(-m.step).Equal(first), func() { m.putLines(lines, m.team.And(m.step-1), m.lane, m.lanes) })
		m.Barrier()
		if first == 0 {
			held = load()
		} else {
			held = m.Update(m.band.And(-m.step).Equal(first), held, load)
		}
		m.Barrier()
	}
	return held, factor
}

// loadLine returns every lanes-th cell of a vector, from a lane on.
func (m *matrixTiles) loadLine(of *kernel.View, at member, lane value, lanes int) (cells []value) {
	start := m.address(of, at.head, at.position)
	for first := 0; first < m.padded/cellHalves; first += lanes {
		cells = append(cells, spirv.Vector(m.loadHalves(of, start, lane.Add(first), cellHalves, first+lanes)...))
	}
	return cells
}

// loadScaledLine is loadLine for a row of Float32. It scales that by a power of two, so that
// its greatest magnitude is below 2¹⁵, and returns the inverse of the scale.
func (m *matrixTiles) loadScaledLine(of *kernel.View, row member) (cells []value, inverse value) {
	start, width := m.address(of, row.head, row.position), m.widthOf(of)
	var floats []value
	for first := 0; first < m.padded/cellHalves; first += m.lanes {
		for half := range 2 {
			vec4 := m.loadVec4(m.d.views[of], start, m.lane.Add(first).MulAdd(2, half), width, (first+m.lanes)*cellHalves > width)
			floats = append(floats, floatsOf(vec4)...)
		}
	}
	const exponentBits, bias, headroom = 0xff << 23, 127, 14
	higher := func(x, y value) value { return x.Bits().SignedMax(y.Bits().And(exponentBits)).AsFloat() }
	top := m.Float(0x1p-100) // so that the scale and its inverse are normal
	for _, x := range floats {
		top = higher(top, x)
	}
	top = m.acrossLanes([]value{top}, top, higher)[0].Bits()
	scaleBy(floats, m.Uint((2*bias+headroom)<<23).Sub(top).AsFloat())
	for cell := range slices.Chunk(floats, cellHalves) {
		cells = append(cells, spirv.Vector(halvesOf(cell)...))
	}
	return cells, top.Sub(headroom << 23).AsFloat()
}

// putLines stages what loadLine has returned for each vector of a row or a column.
func (m *matrixTiles) putLines(lines [][]value, line, lane value, lanes int) {
	cells := m.padded / cellHalves
	for v, vector := range lines {
		for i, cell := range vector {
			m.If(below(lane, lanes, cells-i*lanes), func() { m.stage.Store(line.MulAdd(m.vectorPitch(), lane).Add(v*cells+i*lanes), cell) })
		}
	}
}

// loadHalves returns the words of run i of a Float16 vector, where a run has n elements, 4 or 8,
// and i is less than a bound. Past the vector's width it has zeros.
func (m *matrixTiles) loadHalves(of *kernel.View, start, i value, n, bound int) (words []value) {
	v, width := m.d.views[of], m.widthOf(of)
	if v.multiple%n != 0 || width%n != 0 {
		for j := range n / 4 {
			words = append(words, halvesOf(floatsOf(m.loadVec4(v, start, i.MulAdd(n/4, j), width, true)))...)
		}
		return words
	}
	run := m.loadWords(v, n, start, i, width, bound*n > width)
	for j := range n / 2 {
		words = append(words, run.At(j))
	}
	return words
}

// halvesOf rounds floats to Float16, two to a word.
func halvesOf(floats []value) (words []value) {
	pack := arith.PackHalves
	if floats[0].Builder().Halves {
		pack = spirv.PackHalves // the words go to shared memory, so no compiler can undo the rounding
	}
	for two := range slices.Chunk(floats, 2) {
		words = append(words, pack(two[0], two[1]))
	}
	return words
}

func (m *matrixTiles) zeros(of ...*kernel.View) []value {
	return repeat(m.ZeroMatrix(), m.shareOf(len(of))/m.shape.N)
}

// weightCell returns where cell i of a row's weights is, among the cells of its products. That is
// one of the two which held the same columns, so no other invocation has yet to read it,
// and it leaves the cells of 16 columns side by side.
func weightCell(i value) value { return i.MulAdd(2, 1).Sub(i.And(1)) }

func (m *matrixTiles) accumulate(sums, decays []value, columns side, terms ...weighted) {
	for v, t := range terms {
		m.stageTransposed(t.of, columns, v)
	}
	m.If(m.hasRun(), func() {
		for plane, t := range terms {
			weights := slices.Clone(t.cells)
			if t.of == &m.spec.V || t.of == &m.spec.DOut {
				scaleBy(weights, m.Float(weightBoost))
			}
			for c := range m.runLen() / cellHalves {
				at := m.inPlane(m.Uint(plane), m.team).Add(weightCell(m.lane.MulAdd(m.runLen()/cellHalves, c)))
				m.planes.Store(at, spirv.Vector(halvesOf(weights[c*cellHalves:][:cellHalves])...))
			}
		}
	})
	if decays == nil {
		m.Barrier()
	} else {
		factors := m.spreadRows(decays[0])
		for j, sum := range sums {
			sums[j] = sum.Times(factors)
		}
	}

	plane, line := m.share.Shr(log2(m.shares/len(terms))), m.share.Mul(m.shareOf(len(terms)))
	copy(sums, m.acrossStep(m.shape.K, sums, func(column value, sums []value) []value {
		k := column.Shr(log2(cellHalves))
		weights := m.planes.LoadMatrix(spirv.LeftMatrix, m.inPlane(plane, m.band).Add(weightCell(k)), m.planePitch(), true)
		for j, sum := range sums {
			at := line.Add(j*m.shape.N).MulAdd(m.transposedPitch(), k)
			sums[j] = sum.AddProduct(weights, m.stage.LoadMatrix(spirv.RightMatrix, at, m.transposedPitch(), false))
		}
		return sums
	}))
	m.Barrier()
}

// spreadRows returns the matrix of the subgroup's rows that has each row's x in all its
// columns. It waits at a barrier.
func (m *matrixTiles) spreadRows(x value) value {
	column := m.Shared(spirv.Float, m.rows)
	m.If(m.lane.Equal(0), func() { column.Store(m.team, x) })
	m.Barrier()
	return column.LoadMatrix(spirv.SumMatrix, m.band, 0, false)
}

// stageTransposed stages the columns' vectors, as the given one of a row's, with a line for each
// element. Matrix units read that in whole cells, and the other layout a half at a time.
// An invocation transposes four elements of eight columns.
func (m *matrixTiles) stageTransposed(of *kernel.View, columns side, vector int) {
	across := m.step / cellHalves
	cell, lane, lanes := m.Local().And(across-1), m.Local().Shr(log2(across)), m.size()/across
	m.FoldRolled(lane, m.padded/4, lanes, nil, func(vec4 value, _ []value) []value {
		var words []value // two for each column
		for j := range cellHalves {
			column := columns.member(cell.MulAdd(cellHalves, j))
			words = append(words, m.loadHalves(of, m.address(of, column.head, column.position), vec4, 4, m.padded/4)...)
		}
		if m.mayBeUnseen(of) {
			words = m.blankUnseenKeys(words, columns, cell.Mul(cellHalves))
		}
		for e := range 4 {
			line := make([]value, 4)
			for j := range line {
				even, odd := words[4*j+e/2], words[4*j+2+e/2]
				if e%2 == 0 {
					line[j] = even.And(0xffff).Or(odd.Shl(16))
				} else {
					line[j] = even.Shr(16).Or(odd.And(uint32(0xffff0000)))
				}
			}
			m.stage.Store(vec4.MulAdd(4, vector*m.padded+e).MulAdd(m.transposedPitch(), cell), spirv.Vector(line...))
		}
		return nil
	})
}

// blankUnseenKeys takes two words each of some keys, from the first on. It zeroes those that no query of
// the span sees, since a weight of 0 would not hide a NaN. That is slow, so it is done only if there is one.
func (m *matrixTiles) blankUnseenKeys(words []value, keys side, first value) []value {
	carries := m.Uint(0) // an exponent of all ones carries into its sign
	for _, word := range words {
		carries = carries.Or(word.And(0x7c007c00).Add(0x04000400))
	}
	count := len(words) / 2
	return m.Update(carries.And(uint32(0x80008000)).Greater(0), words, func() []value {
		firstRow, rows := m.span()
		queries := side{firstRow, m.num(m.d.owned), m.queryOf}
		seen := m.FoldRolled(0, rows*count, 1, []value{m.Uint(0)}, func(i value, seen []value) []value {
			j := i.And(count - 1)
			query, key := queries.member(i.Shr(log2(count))), keys.member(first.Add(j))
			return []value{seen[0].Or(m.sees(pair{query.head, query.position, key.position}).Select(1, 0).Shl(j))}
		})[0]
		kept := make([]value, len(words))
		for i, word := range words {
			kept[i] = seen.And(1<<(i/2)).Equal(0).Select(0, word)
		}
		return kept
	})
}

// store passes the sums through the planes, a step of each share at a time.
func (m *matrixTiles) store(sums, factors []value, rows side, offset value, to ...*kernel.View) {
	row, length := m.row(rows, 0), m.shareOf(len(to))
	for first := 0; first < length; first += m.step {
		cells := min(m.step, length-first) / cellFloats
		for j, sum := range sums[first/m.shape.N:][:cells*cellFloats/m.shape.N] {
			m.planes.StoreMatrix(m.inPlane(m.share, m.band).Add(j*m.shape.N/cellFloats), m.planePitch(), sum)
		}
		m.Barrier()
		for share := range m.shares {
			of, element := to[share*length/m.padded], share*length%m.padded+first
			for c := 0; c < cells && element+c*cellFloats < m.widthOf(of); c += m.lanes {
				m.If(below(m.lane, m.lanes, cells-c), func() {
					vec4 := floatsOf(m.planes.Load(m.inPlane(m.Uint(share), m.team).Add(m.lane).Add(c)))
					if of == &m.spec.Out || of == &m.spec.DV {
						scaleBy(vec4, m.Float(1.0/weightBoost))
					}
					if factors != nil {
						scaleBy(vec4, factors[0])
					}
					m.storeVec4(of, offset, row, m.lane.Add(element/cellFloats+c), vec4)
				})
			}
		}
		m.Barrier()
	}
}
