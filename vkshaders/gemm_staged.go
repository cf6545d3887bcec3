package vkshaders

import (
	"github.com/reprise/reprise/vkshaders/internal/arith"
	"github.com/reprise/reprise/vkshaders/internal/spirv"
	"github.com/reprise/reprise/vkshaders/shader"
)

// A staged GEMM is the classic one that goes through shared memory. At each step along
// K, a workgroup's invocations each copy a little of both operands' slices there, and
// wait at a barrier. Each then reads a column of one slice and a row of the other, and
// adds their outer product to its tile. So a workgroup loads an element only once.
type staged struct{}

func (staged) String() string                  { return "staged" }
func (staged) shaders(tiling) shader.Family    { return shader.StagedGEMM }
func (staged) sharedWords(t tiling) int        { return t.step * (t.pitch(outer) + t.pitch(inner)) }
func (staged) describe(p *shaderSpec, m *gemm) { p.describeLayouts(m) }

func (staged) multiply(m *gemm) {
	m.enlist(m.Local())
	m.epilogue(m.sumStaged())
}

// pitch returns the distance in shared memory between two lines of an operand, one for each k.
// The padding avoids bank conflicts, and keeps vec4s aligned.
func (t tiling) pitch(side int) int { return t.block(side) + 4 }

// sumStaged keeps each element in shared memory as it is.
func (m *gemm) sumStaged() []value {
	var fetches []fetch
	for side := range m.sides {
		fetches = append(fetches, m.fetches(side, m.runLength(side, m.share(side)))...)
	}
	return m.sumLines(arith.Type(m.k.Values[m.result].DType), 1, fetches, m.load, arith.MulAdd)
}

// sumLines keeps each operand in shared memory with its side contiguous, in cells of some
// type that hold depth terms each. load returns the cells of a fetch.
func (m *gemm) sumLines(cell spirv.Type, depth int, fetches []fetch, load func(fetch, value) []value, mulAdd func(x, y, sum value) value) []value {
	var shared [2]spirv.Array
	for side := range shared {
		shared[side] = m.Shared(cell, m.step/depth*m.pitch(side))
	}
	put := func(f fetch, cells []value) {
		first, stride := f.k.Shr(log2(depth)).MulAdd(m.pitch(f.side), f.offset), 1
		if m.operands[f.side].alongK {
			stride = m.pitch(f.side)
		}
		for i, c := range cells {
			shared[f.side].Store(first.Add(i*stride), c)
		}
	}
	unroll := m.l.preference().registers.inFlight
	return m.inStages(fetches, load, put, unroll*depth, m.zeros(), func(k value, sums []value) []value {
		for d := range unroll {
			var lines [2][]value
			for side := range lines {
				lines[side] = m.loadLine(shared[side], side, k.Shr(log2(depth)), d)
			}
			for i := range sums {
				sums[i] = mulAdd(lines[outer][i/m.tile[inner]], lines[inner][i%m.tile[inner]], sums[i])
			}
		}
		return sums
	})
}

// loadLine returns the tile's elements in line k+d of a side's shared memory.
func (m *gemm) loadLine(shared spirv.Array, side int, k value, d int) []value {
	first := k.MulAdd(m.pitch(side), m.offset(side, m.Uint(0)))
	line := make([]value, m.tile[side])
	for i := range line {
		line[i] = shared.Load(first.Add(d*m.pitch(side) + i/4*4*m.group[side] + i%4))
	}
	return line
}
