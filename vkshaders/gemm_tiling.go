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

	matrix shader.MatrixShape // of a cooperative tiling
}

const outer, inner = 0, 1

type family int

const (
	// loose invocations each load for their own tile, and a workgroup is any
	// run of them. It suits matmuls too small or thin to fill a larger block.
	loose family = iota

	// direct is as loose, but a workgroup's tiles form a block. If that is one
	// tile high, a software driver can see that they all load the same elements of
	// the outer operand, and does so once, where any other load is a gather.
	direct

	// staged workgroups copy each step's operands to shared memory first.
	staged

	// gemv teams are lanes that share K.
	gemv

	// cooperative is as staged, with subgroups that multiply matrices of halves.
	cooperative

	// integer is as staged, with a block of two quantised operands as packed bytes.
	integer
)

func (f family) String() string {
	return [...]string{"loose", "direct", "staged", "gemv", "cooperative", "integer"}[f]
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
var plainTiling = tiled(loose, [2]int{1, 1}, [2]int{1, 1}, 1)

// gpuTilings are those of an ordinary matmul, the largest of each family first.
var gpuTilings = []tiling{
	tiled(staged, [2]int{8, 8}, [2]int{16, 16}, 16),
	tiled(staged, [2]int{8, 8}, [2]int{16, 16}, 8),
	tiled(staged, [2]int{8, 4}, [2]int{16, 16}, 16),
	tiled(staged, [2]int{8, 4}, [2]int{8, 16}, 16),
	tiled(staged, [2]int{4, 4}, [2]int{16, 16}, 16),
	tiled(staged, [2]int{4, 4}, [2]int{8, 8}, 16),
	tiled(direct, [2]int{8, 4}, [2]int{4, 16}, 4),
	tiled(direct, [2]int{4, 4}, [2]int{8, 8}, 4),
}

// shaders returns the family by which t's code is checked.
func (t tiling) shaders() shader.Family {
	if t == plainTiling {
		return shader.PlainGEMM
	}
	return [...]shader.Family{
		loose: shader.LooseGEMM, direct: shader.DirectGEMM, staged: shader.StagedGEMM,
		gemv: shader.GEMV, cooperative: shader.CooperativeGEMM, integer: shader.IntegerGEMM,
	}[t.family]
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
	words := 0
	switch t.family {
	case staged:
		words = t.step * (t.pitch(outer) + t.pitch(inner))
	case gemv:
		words = t.exchangeLen()
	case cooperative:
		words = 4 * t.stageLen()
	case integer:
		words = blockLines * (t.pitch(outer) + t.pitch(inner))
	}
	return t.invocations() <= l.MaxInvocations && 4*words <= l.MaxSharedBytes
}

// tilings returns those that keep to an order and fit the device, the default first.
func (l *lowering) tilings(k *kernel.Kernel, e extents, o gemmOrder) []tiling {
	var all []tiling
	switch {
	case o.lanes > 1:
		all = gemvTilings(k, e, o.lanes)
	case o.matrix != shader.MatrixShape{}:
		all = l.cooperativeTilings(o.matrix)
		all = slices.Insert(all, 0, largestThatFills(all, e, o, 128))
	case o.integer:
		all = slices.DeleteFunc(slices.Clone(integerTilings), func(t tiling) bool { return !l.fits(t) })
		all = slices.Insert(all, 0, largestThatFills(all, e, o, l.preference().block))
		if l.preference().registers.scarce {
			all[0].tile[outer] /= 2
		}
	case l.isPlain(k) || l.isSmall(e):
		all = []tiling{plainTiling}
	case l.Software:
		all = l.softwareTilings(k, e)
	default:
		all = l.hardwareTilings(k, e, o)
	}

	var kept []tiling
	for _, t := range all {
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
func largestThatFills(tilings []tiling, e extents, o gemmOrder, limit int) tiling {
	for _, t := range tilings {
		blocks, full := e[kernel.Batch]*o.parts, true
		for side, role := range t.sides {
			blocks *= ceilDiv(e[role], t.block(side))
			full = full && t.block(side) <= min(e[role], limit)
		}
		if full && blocks >= 128 {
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

func (l *lowering) hardwareTilings(k *kernel.Kernel, e extents, o gemmOrder) []tiling {
	// Neighbouring invocations should store neighbouring elements.
	sides, liked := upright, l.preference()
	if o.parts == 1 && isContiguous(k, k.Stores[0].Index, kernel.Row) {
		sides = transposed
	}
	var all, preferred []tiling
	for _, t := range gpuTilings {
		t.sides = sides
		all = append(all, t)
		if t.family == liked.tiles && l.fits(t) {
			preferred = append(preferred, t)
		}
	}
	thin := tiled(loose, [2]int{min(floorPow2(e.thin()), 4), 1}, [2]int{1, 1}, 4)
	thin.sides = thinOuter(e)
	first := thin
	if e.thin() >= 16 && preferred != nil {
		first = largestThatFills(preferred, e, o, liked.block)
		first.step = min(first.step, liked.registers.step)
		if liked.registers.scarce && first.family == direct && e[kernel.K]%4 != 0 {
			first.step = 1 // without vec4s, each load of a step holds an address too
		}
	}
	return slices.Concat([]tiling{first}, all, []tiling{thin})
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
		return tiled(direct, [2]int{min(ceilPow2(high), height), width}, [2]int{1, lanes}, step)
	}

	first := line(16, 1, 4)
	switch {
	case wide < lanes:
		first = tiled(loose, [2]int{1, 1}, [2]int{1, 1}, 4)
	case high <= maxThin && wide >= 4*lanes:
		// Gathers are all the cost, so each should bring as much as it can.
		first = line(maxThin, 4, 4)
		if v := &k.Values[operandsOf(k, sides)[inner]]; decoders[v.Weights.Format] != nil && k.BlocksAlong(v, kernel.K) {
			first = line(maxThin, 2, maxStep)
		}
	case e.outputs() >= largeGEMM/e[kernel.K] && wide >= 4*lanes:
		// This runs half as fast again, but takes twice as long to compile.
		first = line(16, 4, 4)
	}
	all := []tiling{first, line(32, 2, 4), line(16, 4, 4), line(16, 2, 4), line(16, 1, 4), line(8, 4, 8), tiled(staged, [2]int{4, 4}, [2]int{8, 8}, 16)}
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
