package vkshaders

import (
	"slices"

	"github.com/reprise/reprise/internal/ir"
	"github.com/reprise/reprise/internal/kernel"
	"github.com/reprise/reprise/vkshaders/internal/arith"
	"github.com/reprise/reprise/vkshaders/internal/spirv"
)

// describeFetches chooses, for each side of a staged product, whether its
// factor is fetched along Depth: whichever way more of its loads are contiguous.
func (p *program) describeFetches(t tiling, result int) (alongDepth [2]bool) {
	k := p.k
	contiguous := func(v *kernel.Value, role kernel.Role) bool {
		first, end := dimsOf(k, role)
		return end > first && abs(v.Index.Strides[end-1]) == 1
	}
	for side, factor := range factorsOf(k, t, result) {
		needed, votes := make([]bool, factor+1), 0
		needed[factor] = true
		for i := factor; i >= 0; i-- {
			if !needed[i] {
				continue
			}
			v := &k.Values[i]
			for _, in := range v.Inputs() {
				needed[in] = true
			}
			switch {
			case v.Op != ir.Load || !k.Moves(v.Index, kernel.Depth):
			case contiguous(v, t.sides[side]):
				votes--
			case contiguous(v, kernel.Depth):
				votes++
			}
		}
		alongDepth[side] = p.flag(votes > 0)
	}
	return alongDepth
}

// fetch is four neighbouring elements of a factor that one invocation copies
// to shared memory at each step. Its position is within the step and the block.
type fetch struct {
	side          int
	alongDepth    bool
	depth, offset value
}

func (m *product) fetches(alongDepth [2]bool) []fetch {
	var fetches []fetch
	for side, deep := range alongDepth {
		for first := 0; first < m.block(side)*m.step/4; first += m.invocations() {
			element := m.Local().Add(first).Mul(4)
			if deep {
				fetches = append(fetches, fetch{side, deep, element.And(m.step - 1), element.Shr(log2(m.step))})
			} else {
				fetches = append(fetches, fetch{side, deep, element.Shr(log2(m.block(side))), element.And(m.block(side) - 1)})
			}
		}
	}
	return fetches
}

// fetchStep loads the invocation's share of the step that starts at depth k.
func (m *product) fetchStep(fetches []fetch, k value) []value {
	var elements []value
	for _, f := range fetches {
		across, deep := 4, 1
		if f.alongDepth {
			across, deep = 1, 4
		}
		places := m.run(m.sides[f.side], m.origin[f.side].Add(f.offset), across, m.ends[f.side])
		for _, depth := range m.depths(k.Add(f.depth), deep) {
			for _, at := range places {
				elements = append(elements, m.factor(f.side, at, depth))
			}
		}
	}
	return elements
}

// sumStaged multiplies one step's factors from shared memory while the next
// step's are on their way to registers.
func (m *product) sumStaged(sums []value, alongDepth [2]bool) []value {
	var shared [2]spirv.Array
	for side := range shared {
		shared[side] = m.Shared(sums[0].Type(), m.step*m.pitch(side))
	}
	fetches, n := m.fetches(alongDepth), len(sums)
	state := slices.Concat(sums, m.fetchStep(fetches, m.start))
	return m.Fold(m.start, m.end, m.step, state, func(k value, state []value) []value {
		for i, element := range state[n:] {
			f, lane := fetches[i/4], i%4
			if f.alongDepth {
				lane *= m.pitch(f.side)
			}
			shared[f.side].Store(f.depth.MulAdd(m.pitch(f.side), f.offset).Add(lane), element)
		}
		m.Barrier()
		// The last step fetches itself again, which spares a branch.
		next := k.Add(m.step)
		fetched := m.fetchStep(fetches, next.Less(m.end).Select(next, k))
		sums := m.multiplyShared(shared, state[:n])
		m.Barrier()
		return slices.Concat(sums, fetched)
	})[:n]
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
