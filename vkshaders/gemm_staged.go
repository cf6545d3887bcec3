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

// fetch is a run of an operand's elements that one invocation copies to shared
// memory at each step. Its position is within the step and the block.
type fetch struct {
	side, length int
	k, offset    value
}

// fetches shares out a step of a side's operand in runs of some length.
func (m *gemm) fetches(side, length int) []fetch {
	var fetches []fetch
	for first := 0; first < m.block(side)*m.step/length; first += m.invocations() {
		element := m.Local().Add(first).Mul(length)
		if m.operands[side].alongK {
			fetches = append(fetches, fetch{side, length, element.And(m.step - 1), element.Shr(log2(m.step))})
		} else {
			fetches = append(fetches, fetch{side, length, element.Shr(log2(m.block(side))), element.And(m.block(side) - 1)})
		}
	}
	return fetches
}

// load returns the elements of a fetch, in the step that starts at k.
func (m *gemm) load(f fetch, k value) []value {
	across, along := f.length, 1
	if m.operands[f.side].alongK {
		across, along = 1, f.length
	}
	return m.patch(f.side, m.places(f.side, f.offset, across), m.placesAlongK(k.Add(f.k), along))
}

// inStages is the pipelined loop along K. Each round loads the next step into
// registers, multiplies the current one from shared memory while those loads are in
// flight, and then calls put to store them there. multiply adds stride terms to the
// sums, from some k within the step.
//
// The first round has nothing to multiply, and the last fetches a step again in
// vain. That keeps the code to one copy of the fused loads.
func (m *gemm) inStages(fetches []fetch, load func(fetch, value) []value, put func(fetch, []value), stride int, sums []value, multiply func(value, []value) []value) []value {
	return m.Fold(m.start, m.end.Add(m.step), m.step, sums, func(k value, sums []value) []value {
		loaded := make([][]value, len(fetches))
		for i, f := range fetches {
			loaded[i] = load(f, k.Less(m.end).Select(k, m.start))
		}
		sums = m.FoldRolled(0, k.Equal(m.start).Select(0, m.step), stride, sums, multiply)
		m.Barrier()
		for i, f := range fetches {
			put(f, loaded[i])
		}
		m.Barrier()
		return sums
	})
}

// sumStaged keeps each operand in shared memory with its side contiguous.
func (m *gemm) sumStaged() []value {
	sums := m.zeros()
	var shared [2]spirv.Array
	var fetches []fetch
	for side := range shared {
		shared[side] = m.Shared(sums[0].Type(), m.step*m.pitch(side))
		length := 4
		if m.operands[side].blocks != nil {
			length = min(m.block(side)*m.step/m.invocations(), 8) // whole words of weights of any width
		}
		fetches = append(fetches, m.fetches(side, length)...)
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
