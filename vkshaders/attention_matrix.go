package vkshaders

import (
	"slices"

	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/vkshaders/internal/spirv"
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

// weightBoost multiplies the softmax's weights, which are at most 1, before they are
// rounded. Those of a long sequence would otherwise be subnormal.
const weightBoost = 1 << 12

func newMatrixTiles(w *tiledFlash) *matrixTiles {
	subgroup, _ := w.Subgroups()
	self := w.position() // so that a row's lanes are in one subgroup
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
