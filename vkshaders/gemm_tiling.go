package vkshaders

import (
	"fmt"
	"slices"

	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/vkshaders/shader"
)

// tiling is the config of a GEMM: how its outputs are shared out among teams. A team
// computes one tile. It is one invocation, or the lanes of a GEMV, or the subgroup
// that holds cooperative matrices. All the tilings for one gemmOrder add the same
// terms in that order, so the choice among them never changes bits.
//
// Its two sides are the result's Row and Col, either way round. Neighbouring
// teams are neighbours along the inner side.
type tiling struct {
	family family
	sides  [2]kernel.Role // outer, inner
	tile   [2]int         // outputs of one team, along each side
	group  [2]int         // teams of one workgroup, along each side
	team   int            // its invocations
	step   int            // of K, that an invocation or a workgroup loads at once
}

const outer, inner = 0, 1

// family is one way to bring a GEMM's operands to its registers and multiply them.
// Each is a comparable type in a file of its own, whose fields hold whatever more
// its tilings need.
type family interface {
	// String begins the name of each of its tilings.
	String() string

	// shaders returns the family by which t's code is checked.
	shaders(t tiling) shader.Family

	// sharedWords returns the shared memory that a workgroup needs.
	sharedWords(t tiling) int

	// describe adds to the description of a dispatch whatever else shapes the family's
	// code. It may change m's operands. There is no emitter yet.
	describe(p *shaderSpec, m *gemm)

	// multiply emits the code that sums a workgroup's block and stores it.
	multiply(m *gemm)
}

var (
	upright    = [2]kernel.Role{kernel.Row, kernel.Col}
	transposed = [2]kernel.Role{kernel.Col, kernel.Row}
)

// tiled returns an upright tiling whose teams are single invocations.
func tiled(f family, tile, group [2]int, step int) tiling {
	return tiling{family: f, sides: upright, tile: tile, group: group, team: 1, step: step}
}

// plainTiling has one output for each invocation.
var plainTiling = tiled(loose{}, [2]int{1, 1}, [2]int{1, 1}, 1)

// gpuTilings are those of an ordinary matmul, the largest of each family first.
var gpuTilings = []tiling{
	tiled(staged{}, [2]int{8, 8}, [2]int{16, 16}, 16),
	tiled(staged{}, [2]int{8, 8}, [2]int{16, 16}, 8),
	tiled(staged{}, [2]int{8, 8}, [2]int{8, 16}, 16),
	tiled(staged{}, [2]int{8, 8}, [2]int{16, 8}, 16),
	tiled(staged{}, [2]int{8, 4}, [2]int{8, 16}, 16),
	tiled(staged{}, [2]int{4, 4}, [2]int{16, 16}, 16),
	tiled(staged{}, [2]int{8, 4}, [2]int{4, 32}, 16),
	tiled(staged{}, [2]int{4, 4}, [2]int{8, 8}, 16),
	tiled(direct{}, [2]int{8, 4}, [2]int{4, 16}, 4),
	tiled(direct{}, [2]int{4, 4}, [2]int{8, 8}, 4),
}

// block returns the outputs of one workgroup along a side.
func (t tiling) block(side int) int { return t.tile[side] * t.group[side] }

func (t tiling) invocations() int { return t.group[outer] * t.group[inner] * t.team }

// name describes t by a workgroup's rows, columns and step, and by a team's tile.
func (t tiling) name() shader.KernelConfig {
	row, col, suffix := outer, inner, ""
	if t.sides == transposed {
		row, col, suffix = inner, outer, " transposed"
	}
	return shader.KernelConfig(fmt.Sprintf("%v %dx%dx%d %dx%d%s", t.family, t.block(row), t.block(col), t.step, t.tile[row], t.tile[col], suffix))
}

// fits reports whether the device can run t.
func (l *lowering) fits(t tiling) bool {
	return t.invocations() <= l.MaxInvocations && 4*t.family.sharedWords(t) <= l.MaxSharedBytes
}

// tilings returns those that keep to an order and fit the device, the default first.
func (l *lowering) tilings(k *kernel.Kernel, e extents, o gemmOrder) []tiling {
	var kept []tiling
	for _, t := range o.tilings(k) {
		// A block that is mostly beyond the edge is not worth timing.
		idle := t.block(outer) >= 4*e[t.sides[outer]] || t.block(inner) >= 4*e[t.sides[inner]]
		if l.fits(t) && !slices.Contains(kept, t) && (!idle || kept == nil || l.Force != "") {
			kept = append(kept, t)
		}
	}
	return forcedFirst(l, kept)
}

// largestThatFills returns the first tiling with sides up to a limit that has
// full blocks and enough of them for a GPU, or else the last.
func largestThatFills(tilings []tiling, e extents, split splitK, limit int) tiling {
	for _, t := range tilings {
		blocks, full := e[kernel.Batch]*split.parts, true
		for side, role := range t.sides {
			blocks *= ceilDiv(e[role], t.block(side))
			// A side beyond 64 gains little, so it may add only a sixteenth to the work.
			snug := 16*roundUp(e[role], t.block(side)) <= 17*roundUp(e[role], 64)
			full = full && snug && t.block(side) <= min(e[role], limit)
		}
		// Two subgroups of 64 for each of a large GPU's SIMDs hide each other's waits.
		if full && blocks >= 128 && (t.tile[outer]*t.tile[inner] < 64 || blocks*t.invocations() >= 192*2*64) {
			return t
		}
	}
	return tilings[len(tilings)-1]
}

// thinOuter returns the sides of a matmul with the shorter as the outer.
func thinOuter(e extents) [2]kernel.Role {
	if e[kernel.Col] < e[kernel.Row] {
		return transposed
	}
	return upright
}

// chainTilings returns those that add each output's terms one after another.
func (l *lowering) chainTilings(k *kernel.Kernel, e extents, split splitK) []tiling {
	switch {
	case l.isPlain(k) || l.isSmall(e):
		return []tiling{plainTiling}
	case l.Software:
		return l.softwareTilings(k, e)
	}
	return l.hardwareTilings(k, e, split)
}

// storedSides returns those with which neighbouring invocations store neighbouring elements.
func storedSides(k *kernel.Kernel, split splitK) [2]kernel.Role {
	if split.parts == 1 && isContiguous(k, k.Stores[0].Index, kernel.Row) {
		return transposed
	}
	return upright
}

// fitting returns those of some tilings that fit the device, with the given sides.
func (l *lowering) fitting(tilings []tiling, sides [2]kernel.Role) (all []tiling) {
	for _, t := range tilings {
		if t.sides = sides; l.fits(t) {
			all = append(all, t)
		}
	}
	return all
}

func (l *lowering) hardwareTilings(k *kernel.Kernel, e extents, split splitK) []tiling {
	all, liked := l.fitting(gpuTilings, storedSides(k, split)), l.preference()
	preferred := slices.DeleteFunc(slices.Clone(all), func(t tiling) bool { return t.family != liked.tiles })
	thin := tiled(loose{}, [2]int{min(floorPow2(e.thin()), 4), 1}, [2]int{1, 1}, 4)
	thin.sides = thinOuter(e)
	first := thin
	if e.thin() >= 16 && len(preferred) > 0 {
		first = largestThatFills(preferred, e, split, liked.block)
		first.step = min(first.step, liked.registers.step)
		if liked.registers.scarce && first.family == (direct{}) && e[kernel.K]%4 != 0 {
			first.step = 1 // without vec4s, each load of a step holds an address too
		}
	}
	if e.thin() < 64 || l.Force != "" {
		all = append(all, thin)
	}
	return slices.Insert(all, 0, first)
}

// softwareTilings are long on the outer side, since each gather of the inner
// operand then serves many outputs.
func (l *lowering) softwareTilings(k *kernel.Kernel, e extents) []tiling {
	lanes, sides := l.fit(max(l.SubgroupSize, 4)), upright
	narrow := e[kernel.Col] < 2*lanes && e[kernel.Row] > e[kernel.Col]
	if narrow || isPadded(k, kernel.Row) && e[kernel.Row] >= 2*lanes {
		sides = transposed
	}
	high, wide := e[sides[outer]], e[sides[inner]]
	line := func(height, width, step int) tiling {
		return tiled(direct{}, [2]int{min(ceilPow2(high), height), width}, [2]int{1, lanes}, step)
	}

	first := line(16, 1, 4)
	switch {
	case wide < lanes:
		first = tiled(loose{}, [2]int{1, 1}, [2]int{1, 1}, 4)
	case high <= maxThin && wide >= 4*lanes:
		// Gathers are all the cost, so each should bring as much as it can.
		first = line(maxThin, 4, 4)
		if hasRuns(k, &k.Values[operandsOf(k, sides)[inner]], kernel.K) {
			first = line(maxThin, 2, maxStep)
		}
	case e.outputs() >= largeGEMM/e[kernel.K] && wide >= 4*lanes:
		// This runs half as fast again, but takes twice as long to compile.
		first = line(16, 4, 4)
	}
	all := []tiling{first, line(32, 2, 4), line(16, 4, 4), line(16, 2, 4), line(16, 1, 4), line(8, 4, 8), tiled(staged{}, [2]int{4, 4}, [2]int{8, 8}, 16)}
	for i := range all {
		all[i].sides = sides
	}
	return all
}

// largeGEMM is a number of multiply-adds.
const largeGEMM = 1 << 26

// isPadded reports whether a side's operand has bounds along it, as the patches
// of a convolution do. Its addresses are then better computed across
// invocations than one by one.
func isPadded(k *kernel.Kernel, role kernel.Role) bool {
	return slices.ContainsFunc(k.Values, func(v kernel.Value) bool {
		return k.Moves(v.Index, kernel.K) &&
			slices.ContainsFunc(v.Bounds, func(b kernel.Bound) bool { return k.Moves(b.Index, role) })
	})
}
