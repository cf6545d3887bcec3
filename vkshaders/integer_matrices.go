package vkshaders

import (
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/vkshaders/internal/spirv"
	"github.com/reprise/reprise/vkshaders/shader"
)

// integerMatrices is the integer GEMM on tensor cores. A step is one block of both
// quantised operands, staged as bytes and floats:
//
//	for each group of weights, and each matrix of the tile:
//		multiply the bytes, into exact integers
//		add those, times the outer product of the scales, to the sums
//		add the outer product of the activations' totals and the offsets, if there are any
//
// Only the driver knows which elements of a matrix an invocation holds. So the floats are
// loaded as matrices too, with a stride of 0, which repeats them along rows or columns.
type integerMatrices struct {
	matrixStage
	scaling
}

// cellBytes is what a cell holds, unless the matrices are shorter: each must start a cell.
const cellBytes = 16

func (s scaling) onMatrices(shape shader.MatrixShape) matrixFamily {
	return integerMatrices{matrixStage{shape, min(shape.K, cellBytes)}, s}
}

func (integerMatrices) String() string               { return "integer-matrix" }
func (integerMatrices) shaders(tiling) shader.Family { return shader.IntegerMatrixGEMM }

func (c integerMatrices) sharedWords(t tiling) int { return 4*c.stageLen(t) + c.floatsLen(t) }

// firstFloat returns where a side's lines of floats start. The activations' come first.
func (c integerMatrices) firstFloat(t tiling, side int) int {
	return side * c.floatLines(t, outer) * t.block(outer)
}

func (c integerMatrices) floatsLen(t tiling) int {
	return c.firstFloat(t, inner) + c.floatLines(t, inner)*t.block(inner)
}

// isSpaced reports whether a matrix is as long as two groups of weights. A line's cell of
// padding then lies between those, and holds zeros. So the matrix that starts at the line's
// first cell has only the first group, and the one at its second cell only the second.
func (c integerMatrices) isSpaced() bool { return c.K > c.group }

func (c integerMatrices) multiply(m *gemm) {
	m.UseByteMatrices(c.M, c.N, c.K)
	stage, floats := c.enter(m), m.Shared(spirv.Float, c.floatsLen(m.tiling))
	if c.isSpaced() {
		m.For(m.Local(), m.block(inner), m.invocations(), func(line value) {
			stage.Store(c.cell(m, inner, line, m.Uint(c.group)), m.Zero(spirv.Uint4))
		})
	}
	putWords := func(f fetch, loaded []value) {
		spread, words := 1+ir.Flag(c.isSpaced() && f.side == inner), c.perCell/4
		first := c.cell(m, f.side, f.offset, f.k.Mul(spread))
		for i := range f.length / c.perCell {
			stage.Store(first.Add(i*spread), spirv.Vector(slices.Concat(loaded[i*words:][:words], repeat(m.Uint(0), 4-words))...))
		}
	}
	putFloat := func(f fetch, line, v value) {
		floats.Store(line.MulAdd(m.block(f.side), f.offset).Add(c.firstFloat(m.tiling, f.side)), v)
	}
	c.store(m, stage, c.inBlocks(m, putWords, putFloat, c.zeros(m), func(sums []value) []value {
		for g := range c.groups() {
			c.addGroup(m, stage, floats, g, sums)
		}
		return sums
	}))
}

// addGroup adds the terms of group g to the sums.
func (c integerMatrices) addGroup(m *gemm, stage, floats spirv.Array, g int, sums []value) {
	// bytes returns matrix i of the tile's along a side, in slices along K.
	bytes := func(side, i int) (parts []value) {
		first := g * c.group
		if c.isSpaced() && side == outer {
			first = 0
		}
		for k := first; k < first+c.group; k += c.K {
			parts = append(parts, c.load(m, stage, side, i, k))
		}
		return parts
	}
	repeated := func(side, i, line int) value {
		first := m.member[side].MulAdd(m.tile[side], i*c.size(side)+line*m.block(side)+c.firstFloat(m.tiling, side))
		return floats.LoadMatrix(spirv.SumMatrix, first, 0, side == inner)
	}
	across := c.count(m, inner)
	rights, columns := make([][]value, across), make([]value, across)
	for j := range across {
		rights[j], columns[j] = bytes(inner, j), repeated(inner, j, c.scaleLine(g))
	}
	for i := range c.count(m, outer) {
		left, rows := bytes(outer, i), repeated(outer, i, 0)
		for j := range across {
			sums[i*across+j] = sums[i*across+j].Plus(spirv.ByteProduct(left, rights[j]).Times(rows.Times(columns[j])))
		}
	}
	if !c.offsets {
		return
	}
	for j := range across {
		columns[j] = repeated(inner, j, c.scaleLine(g)+1)
	}
	first, end := c.totalLines(m.tiling, g)
	for i := range c.count(m, outer) {
		totals := repeated(outer, i, first)
		for line := first + 1; line < end; line++ {
			totals = totals.Plus(repeated(outer, i, line))
		}
		for j := range across {
			sums[i*across+j] = sums[i*across+j].Plus(totals.Times(columns[j]))
		}
	}
}
