package vkshaders

import (
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/vkshaders/internal/arith"
	"github.com/reprise/reprise/vkshaders/internal/spirv"
)

// This file has how matrixTiles brings vectors to shared memory, as Float16.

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
