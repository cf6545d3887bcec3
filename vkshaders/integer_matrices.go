package vkshaders

import (
	"slices"

	"github.com/reprise/reprise/graph/quant"
	"github.com/reprise/reprise/vkshaders/internal/spirv"
	"github.com/reprise/reprise/vkshaders/shader"
)

// integerMatrices is the integer GEMM on tensor cores. A step is one block of both
// quantised operands, staged as bytes and scales:
//
//	for each matrix of the tile:
//		multiply the bytes, into exact integers
//		add those, times the outer product of the scales, to the sums
//
// Only the driver knows which elements of a matrix an invocation holds. So the scales are
// loaded as matrices too, with a stride of 0, which repeats them along rows or columns.
type integerMatrices struct{ matrixStage }

// cellBytes is what a cell holds, unless the matrices are shorter: each must start a cell.
const cellBytes = 16

func newIntegerMatrices(s shader.MatrixShape) matrixFamily {
	return integerMatrices{matrixStage{s, min(s.K, cellBytes)}}
}

func (integerMatrices) String() string               { return "integer-matrix" }
func (integerMatrices) shaders(tiling) shader.Family { return shader.IntegerMatrixGEMM }

func (c integerMatrices) sharedWords(t tiling) int {
	return 4*c.stageLen(t) + t.block(outer) + t.block(inner)
}

func (c integerMatrices) multiply(m *gemm) {
	m.UseByteMatrices(c.M, c.N, c.K)
	stage, scales := c.enter(m), m.Shared(spirv.Float, m.block(outer)+m.block(inner))
	put := func(f fetch, loaded []value) {
		first, words := c.cell(m, f.side, f.offset, f.k), c.perCell/4
		for i := range f.length / c.perCell {
			stage.Store(first.Add(i), spirv.Vector(slices.Concat(loaded[i*words:][:words], repeat(m.Uint(0), 4-words))...))
		}
		m.If(f.k.Equal(0), func() { scales.Store(f.offset.Add(f.side*m.block(outer)), loaded[f.length/4].AsFloat()) })
	}
	// operand returns matrix i of the tile's along a side, in slices along K, and its scales.
	operand := func(side, i int) (bytes []value, scale value) {
		for k := 0; k < quant.MinBlock; k += c.K {
			bytes = append(bytes, c.load(m, stage, side, i, k))
		}
		first := m.member[side].MulAdd(m.tile[side], i*c.size(side)+side*m.block(outer))
		return bytes, scales.LoadMatrix(spirv.SumMatrix, first, 0, side == inner)
	}
	c.store(m, stage, m.inStages(m.blockFetches(), m.loadBytes, put, m.step, c.zeros(m), func(_ value, sums []value) []value {
		across := c.count(m, inner)
		rights, columns := make([][]value, across), make([]value, across)
		for j := range across {
			rights[j], columns[j] = operand(inner, j)
		}
		for i := range c.count(m, outer) {
			left, rows := operand(outer, i)
			for j := range across {
				sums[i*across+j] = sums[i*across+j].Plus(spirv.ByteProduct(left, rights[j]).Times(rows.Times(columns[j])))
			}
		}
		return sums
	}))
}
