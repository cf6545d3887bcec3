package vkshaders

import (
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/vkshaders/shader"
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
type gemv struct{}

func (gemv) String() string                  { return "gemv" }
func (gemv) shaders(tiling) shader.Family    { return shader.GEMV }
func (gemv) sharedWords(t tiling) int        { return t.exchangeLen() }
func (gemv) describe(p *shaderSpec, m *gemm) { p.describeLayouts(m) }

// laneRun is the terms that a lane takes at once: whole words of weights of any width.
const laneRun = 8

// gemvOrder has several chains for one output, its lanes. K is dealt to them in turn,
// laneRun terms at a time, and they are then added as a balanced tree.
func (l *lowering) gemvOrder(_ *kernel.Kernel, e extents) (gemmOrder, bool) {
	kLen := e[kernel.K]
	if !l.takes(gemv{}, !l.Software && e.thin() <= maxThin && kLen >= 16*laneRun) {
		return gemmOrder{}, false
	}
	// More outputs need fewer lanes, and every lane should have two runs.
	lanes := min(max(floorPow2(1+(1<<16)/e.outputs()), 16), 32, floorPow2(max(kLen/(2*laneRun), 8)))
	return gemmOrder{l.splitToFill(e, (1<<16)/lanes, 2048), func(piece *kernel.Kernel) []tiling { return gemvTilings(piece, e, lanes) }}, true
}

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
			family: gemv{}, sides: sides, tile: [2]int{height, s[0]}, group: [2]int{1, s[1] / lanes}, team: lanes, step: laneRun,
		})
	}
	return all
}

// exchangeLen returns the words of shared memory in which the lanes' sums meet.
// Each output has a line of them, and one of padding.
func (t tiling) exchangeLen() int { return t.block(outer) * t.block(inner) * (t.team + 1) }

func (gemv) multiply(m *gemm) {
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
