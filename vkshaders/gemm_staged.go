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

// sumStaged keeps each operand in shared memory with its side contiguous.
func (m *gemm) sumStaged() []value {
	sums := m.zeros()
	var shared [2]spirv.Array
	var fetches []fetch
	for side := range shared {
		shared[side] = m.Shared(sums[0].Type(), m.step*m.pitch(side))
		fetches = append(fetches, m.fetches(side, m.runLength(side, m.block(side)*m.step/m.invocations()))...)
	}
	put := func(f fetch, elements []value) {
		stride := 1
		if m.operands[f.side].alongK {
			stride = m.pitch(f.side)
		}
		for i, element := range elements {
			shared[f.side].Store(f.k.MulAdd(m.pitch(f.side), f.offset).Add(i*stride), element)
		}
	}
	unroll := m.l.preference().registers.inFlight
	return m.inStages(fetches, m.load, put, unroll, sums, func(k value, sums []value) []value {
		for d := range unroll {
			var lines [2][]value
			for side := range lines {
				lines[side] = m.loadLine(shared[side], side, k, d)
			}
			for i := range sums {
				sums[i] = arith.MulAdd(lines[outer][i/m.tile[inner]], lines[inner][i%m.tile[inner]], sums[i])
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
