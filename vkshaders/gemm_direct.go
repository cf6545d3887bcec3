package vkshaders

import (
	"github.com/reprise/reprise/vkshaders/internal/arith"
	"github.com/reprise/reprise/vkshaders/shader"
)

// A direct GEMM uses no shared memory: at each step along K, an invocation loads the
// operands of its own tile. A workgroup's tiles form a block. If that is one tile high,
// a software driver can see that they all load the same elements of the outer operand,
// and does so once, where any other load is a gather.
type direct struct{}

func (direct) String() string               { return "direct" }
func (direct) shaders(tiling) shader.Family { return shader.DirectGEMM }
func (direct) sharedWords(tiling) int       { return 0 }
func (direct) describe(*shaderSpec, *gemm)  {}

func (direct) multiply(m *gemm) {
	m.enlist(m.Local())
	m.epilogue(m.sumDirect(m.start))
}

// A loose GEMM is a direct one whose workgroup is any run of tiles. It suits matmuls
// too small or thin to fill a larger block.
type loose struct{ direct }

func (loose) String() string { return "loose" }

func (loose) shaders(t tiling) shader.Family {
	if t == plainTiling {
		return shader.PlainGEMM
	}
	return shader.LooseGEMM
}

func (loose) multiply(m *gemm) {
	m.enlist(m.Uint(0))
	m.epilogue(m.sumDirect(m.start))
}

// sumDirect loads an invocation's operands straight into its registers. It starts at the
// given place along K, and skips the steps that the rest of its team takes.
func (m *gemm) sumDirect(start value) []value {
	outers, inners, width := m.runs(outer), m.runs(inner), m.tile[inner]
	return m.foldDepth(start, m.end, m.step*m.team, m.zeros(), func(k value, sums []value) []value {
		ks := m.placesAlongK(k, m.step)
		var ys []value
		for _, run := range inners {
			ys = append(ys, m.patch(inner, run, ks)...)
		}
		for r, run := range outers {
			for i, x := range m.patch(outer, run, ks) {
				line := sums[(r*len(run)+i/m.step)*width:][:width]
				for j := range line {
					line[j] = arith.MulAdd(x, ys[j*m.step+i%m.step], line[j])
				}
			}
		}
		return sums
	})
}
