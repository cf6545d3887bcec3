package vkshaders

import (
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/graph/quant"
	"github.com/reprise/reprise/vkshaders/shader"
)

// A GEMV, or a matmul with at most ir.FewRows rows or columns, is bound by the loads of
// its large operand, the weights. So a few columns get a team of invocations, its lanes,
// to which K is dealt in runs:
//
//	for each of the lane's runs:
//		load and decode the columns' weights, once
//		for each row, add their product with that row's run to the lane's sums
//	add the lanes' sums as a balanced tree, in shared memory, and run the epilogue
//
// With two quantised operands and fast integer dots, a run is a block of activations,
// which adds to the sums as in an integer GEMM (integer.go).
//
// A subgroup's sum would be quicker than shared memory, but its order is the driver's, and
// so is the number of invocations that it spans. It could not give equal bits in every layout.
type gemv struct {
	integer bool
	unroll  int  // runs that a lane loads at once
	ragged  bool // some of those may lie beyond the end of K
}

func (gemv) String() string               { return "gemv" }
func (gemv) shaders(tiling) shader.Family { return shader.GEMV }

func (g gemv) describe(p *shaderSpec, m *gemm) {
	p.fixed(ir.Flag(g.integer), g.unroll, ir.Flag(g.ragged))
	p.describeLayouts(m)
}

const (
	// floatRun is the length of a run of floats. A shorter one would load a scale too
	// often. With a longer one, neighbouring lanes' activations would share no cache line.
	floatRun = 16

	// minLanes is also how many sums an invocation adds in the tree's first stage.
	minLanes, maxLanes = 8, 64

	// maxRounds is how many times in turn a lane should wait for its loads.
	maxRounds = 4

	// tall is the number of rows from which activations, and not weights, are most of the loads.
	tall = 4

	// minRoundedK is where rounding the activations starts to be worth its own dispatch. A square
	// 4-bit layer then has 2 MiB, which a discrete GPU takes about as long to read as to pass a barrier.
	minRoundedK = 2048
)

// gemvOrder has a chain of sums for each lane. It does not depend on the number of rows,
// so a row has the same bits in a batch as alone.
func (l *lowering) gemvOrder(k *kernel.Kernel, e extents) (gemmOrder, bool) {
	if !l.takes(gemv{}, !l.Software && e.thin() <= ir.FewRows && e[kernel.K] >= minLanes*floatRun) {
		return gemmOrder{}, false
	}
	g, run := gemv{integer: k.Integer && l.FastIntegerDot}, floatRun
	if g.integer {
		run = quant.MinBlock
	}
	one := e
	if e[kernel.Row] <= ir.FewRows {
		one[kernel.Row] = 1
	} else if e[kernel.Col] <= ir.FewRows {
		one[kernel.Col] = 1
	}
	busy := 4 * busyInvocations(&l.Traits)
	split := l.splitToFill(one, busy/maxLanes, maxRounds*maxLanes*floatRun)

	// A lane has at least two runs, unless that would leave the device idle.
	runs := ceilDiv(split.length, run)
	lanes := max(floorPow2(max(runs/2, minLanes)), min(floorPow2(1+busy/one.outputs()), ceilPow2(runs)))
	lanes = min(lanes, maxLanes)
	return gemmOrder{split, func(piece *kernel.Kernel) []tiling {
		all := l.gemvTilings(piece, e, lanes)
		for i, t := range all {
			g := g
			g.unroll = min(ceilDiv(runs, lanes*maxRounds), max(l.gemvSums()/(floatRun*t.tile[outer]*t.tile[inner]), 1))
			round := g.unroll * lanes * run
			g.ragged = g.unroll > 1 && (l.generic || split.length%round != 0 || e[kernel.K]%round != 0)
			all[i].family, all[i].step = g, run
		}
		return all
	}}, true
}

// gemvSums returns the most sums that a lane keeps in registers.
func (l *lowering) gemvSums() int {
	r := l.preference().registers
	if l.preference().rolled {
		return 32
	}
	return max(4*r.rows*r.columns, 8)
}

// gemvTilings returns the tiles and workgroups for teams of some lanes, the most promising first.
func (l *lowering) gemvTilings(k *kernel.Kernel, e extents, lanes int) []tiling {
	sides, sums := thinOuter(e), l.gemvSums()
	height := min(roundUp(e.thin(), min(ceilPow2(e.thin()), 4)), ir.FewRows, sums)

	// Each has the width of a tile, and the invocations of a workgroup. A wider tile loads
	// the activations less often, and a narrower one makes more invocations.
	var shapes [][2]int
	weights := operandsOf(k, sides)[inner]
	fill := e[kernel.Batch] * e[sides[inner]] * lanes / busyInvocations(&l.Traits) // the widest tile that fills the device
	switch across := !runsAlongK(k, weights, sides[inner]); {
	case across && k.Values[weights].Op == ir.Dequantize:
		shapes = [][2]int{{8, 256}, {4, 256}, {8, 512}, {8, 128}}
	case across && fill < 4:
		shapes = [][2]int{{4, 128}, {4, 256}, {4, 64}, {2, 128}, {1, 256}}
	case across:
		shapes = [][2]int{{4, 256}, {8, 256}, {4, 512}, {8, 512}, {4, 128}, {1, 256}}
	case height == tall && fill < 8, height > tall && fill < 4:
		shapes = [][2]int{{2, 128}, {1, 128}, {2, 64}, {4, 128}, {4, 256}}
	case height >= tall:
		shapes = [][2]int{{4, 256}, {2, 256}, {4, 128}, {2, 128}, {4, 64}, {1, 128}}
	case fill >= 32:
		shapes = [][2]int{{4, 64}, {2, 64}, {4, 128}, {2, 128}, {4, 256}, {8, 64}}
	default:
		shapes = [][2]int{{2, 64}, {4, 64}, {1, 64}, {2, 128}, {4, 128}, {2, 256}}
	}
	// A run with multiples has more words. Apple's and Adreno's compilers spill four of those beside eight rows.
	if v, liked := &k.Values[weights], l.preference(); height > tall && (liked.rolled || liked.registers != manyRegisters) &&
		hasRuns(k, v, kernel.K) && v.Weights.Format.Layout.Multiples > 0 {
		sums = min(sums, 2*height)
	}
	all := make([]tiling, len(shapes))
	for i, s := range shapes {
		width := min(s[0], floorPow2(sums/height))
		all[i] = tiling{sides: sides, tile: [2]int{height, width}, group: [2]int{1, max(s[1], l.fit(max(l.SubgroupSize, 1))) / lanes}, team: lanes}
	}
	return all
}
