package vkshaders

import (
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
)

// A GEMV, or a matmul with at most maxThin rows or columns, is bound by the loads of
// its large operand. So each output gets a team of invocations, its lanes. Each lane
// sums a share of K, the partial sums meet in shared memory behind one barrier, and
// one invocation adds them and runs the epilogue.
//
// Neighbouring invocations must load neighbouring memory. If the large operand is
// contiguous along K they are the lanes of one team, and otherwise the same lane of
// several teams. A subgroup's sum could not serve both layouts with equal bits: its
// order is the driver's, and so is the number of invocations that it spans.

// gemvTilings returns the tilings with teams of some lanes, the most promising first.
func gemvTilings(k *kernel.Kernel, e extents, lanes int) []tiling {
	sides := thinOuter(e)
	// Each has the width of a tile, and the invocations of a workgroup.
	shapes := [][2]int{{4, 256}, {4, 128}, {4, 64}, {2, 128}, {1, 256}, {1, 64}}
	if runsAlongK(k, operandsOf(k, sides)[inner], sides[inner]) {
		shapes = [][2]int{{2, 128}, {1, 128}, {4, 128}, {2, 64}, {1, 64}, {2, 256}}
	}
	var all []tiling
	for _, s := range shapes {
		const mostSums = 16
		height := min(ceilPow2(e.thin()), maxThin, mostSums/s[0])
		all = append(all, tiling{
			family: gemv, sides: sides, tile: [2]int{height, s[0]}, group: [2]int{1, s[1] / lanes}, team: lanes, step: laneRun,
		})
	}
	return all
}

// exchangeLen returns the words of shared memory in which the lanes' sums meet.
// Each output has a line of them, and one of padding.
func (t tiling) exchangeLen() int { return t.block(outer) * t.block(inner) * (t.team + 1) }

func (m *gemm) multiplyGEMV() {
	team, lane := m.Local().And(m.group[inner]-1), m.Local().Shr(log2(m.group[inner]))
	if m.operands[inner].alongK {
		team, lane = m.Local().Shr(log2(m.team)), m.Local().And(m.team-1)
	}
	m.enlist(team)
	sums := m.sumDirect(lane.MulAdd(m.step, m.start))

	shared, width := m.Shared(sums[0].Type(), m.exchangeLen()), m.block(inner)
	for i, sum := range sums {
		output := m.offset(inner, m.Uint(i%m.tile[inner])).Add(i / m.tile[inner] * width)
		shared.Store(output.MulAdd(m.team+1, lane), sum)
	}
	m.Barrier()
	m.For(m.Local(), m.block(outer)*width, m.invocations(), func(output value) {
		terms := make([]value, m.team)
		for i := range terms {
			terms[i] = shared.Load(output.MulAdd(m.team+1, i))
		}
		m.epilogueLine(output.Shr(log2(width)), m.places(inner, output.And(width-1), 1), []value{m.pairwise(ir.Add, terms)})
	})
}
