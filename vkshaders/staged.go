package vkshaders

import (
	"slices"

	"github.com/reprise/reprise/vkshaders/internal/arith"
	"github.com/reprise/reprise/vkshaders/internal/spirv"
)

// pitch returns the distance in shared memory between two depths of a factor.
// The padding spreads them over its banks, and keeps quads aligned.
func (t tiling) pitch(side int) int { return t.block(side) + 4 }

// fetch is a run of a factor's elements that one invocation copies to shared
// memory at each step. Its position is within the step and the block.
type fetch struct {
	side, length  int
	depth, offset value
}

// fetches shares out a step of a side's factor in runs of some length.
func (m *product) fetches(side, length int) []fetch {
	var fetches []fetch
	for first := 0; first < m.block(side)*m.step/length; first += m.invocations() {
		element := m.Local().Add(first).Mul(length)
		if m.factors[side].alongDepth {
			fetches = append(fetches, fetch{side, length, element.And(m.step - 1), element.Shr(log2(m.step))})
		} else {
			fetches = append(fetches, fetch{side, length, element.Shr(log2(m.block(side))), element.And(m.block(side) - 1)})
		}
	}
	return fetches
}

// fetchStep loads the invocation's share of the step that starts at depth k: its
// elements or, for cooperative matrices, words that each hold two.
func (m *product) fetchStep(fetches []fetch, k value) []value {
	var elements []value
	for _, f := range fetches {
		across, deep := f.length, 1
		if m.factors[f.side].alongDepth {
			across, deep = 1, f.length
		}
		elements = append(elements, m.patch(f.side, m.places(f.side, f.offset, across), m.depths(k.Add(f.depth), deep), m.family == cooperative)...)
	}
	if m.family == cooperative {
		return pack(2, elements)
	}
	return elements
}

// inStages multiplies one step's factors from shared memory while the next
// step's are on their way to registers. put stores what one fetch has loaded.
func (m *product) inStages(fetches []fetch, sums []value, put func(fetch, []value), multiply func(sums []value) []value) []value {
	n := len(sums)
	state := slices.Concat(sums, m.fetchStep(fetches, m.start))
	return m.Fold(m.start, m.end, m.step, state, func(k value, state []value) []value {
		loaded := state[n:]
		for _, f := range fetches {
			count := f.length
			if m.family == cooperative {
				count /= 2
			}
			put(f, loaded[:count])
			loaded = loaded[count:]
		}
		m.Barrier()
		// The last step fetches itself again, which spares a branch.
		next := k.Add(m.step)
		fetched := m.fetchStep(fetches, next.Less(m.end).Select(next, k))
		sums := multiply(state[:n])
		m.Barrier()
		return slices.Concat(sums, fetched)
	})[:n]
}

// sumStaged keeps each factor in shared memory with its side contiguous.
func (m *product) sumStaged() []value {
	sums := m.zeros()
	var shared [2]spirv.Array
	var fetches []fetch
	for side := range shared {
		shared[side] = m.Shared(sums[0].Type(), m.step*m.pitch(side))
		length := 4
		if m.factors[side].blocks != nil {
			length = min(m.block(side)*m.step/m.invocations(), laneRun)
		}
		fetches = append(fetches, m.fetches(side, length)...)
	}
	put := func(f fetch, elements []value) {
		stride := 1
		if m.factors[f.side].alongDepth {
			stride = m.pitch(f.side)
		}
		for i, element := range elements {
			shared[f.side].Store(f.depth.MulAdd(m.pitch(f.side), f.offset).Add(i*stride), element)
		}
	}
	return m.inStages(fetches, sums, put, func(sums []value) []value { return m.multiplyShared(shared, sums) })
}

func (m *product) multiplyShared(shared [2]spirv.Array, sums []value) []value {
	const unroll = 4
	return m.Fold(0, m.step, unroll, sums, func(k value, sums []value) []value {
		for d := range unroll {
			var lines [2][]value
			for side := range lines {
				first := k.MulAdd(m.pitch(side), m.offset(side, m.Uint(0)))
				for i := range m.tile[side] {
					lines[side] = append(lines[side], shared[side].Load(first.Add(d*m.pitch(side)+i/4*4*m.group[side]+i%4)))
				}
			}
			for i := range sums {
				sums[i] = arith.MulAdd(lines[outer][i/m.tile[inner]], lines[inner][i%m.tile[inner]], sums[i])
			}
		}
		return sums
	})
}
