package vkshaders

import (
	"fmt"
	"slices"

	"github.com/reprise/reprise/internal/ir"
	"github.com/reprise/reprise/internal/kernel"
	"github.com/reprise/reprise/internal/shader"
)

// tiling is how a product's outputs are shared out. Every tiling adds the same
// terms in the same order, so the choice among them never changes bits.
//
// Its two sides are the product's Row and Col, either way round. Neighbouring
// invocations are neighbours along the inner side.
type tiling struct {
	family family
	sides  [2]kernel.Role // outer, inner
	tile   [2]int         // outputs of one invocation, along each side
	group  [2]int         // invocations of one workgroup, along each side
	step   int            // of Depth, in one iteration
}

type family int

const (
	// loose invocations each load for their own tile, and a workgroup is any
	// run of them. It suits products too small or thin to fill a larger block.
	loose family = iota

	// aligned is as loose, but a workgroup's tiles lie along the inner side. A
	// software driver can then see that they all load the same elements of the
	// outer factor, and does so once, where any other load is a gather.
	aligned

	// staged workgroups copy each step's factors to shared memory first.
	staged
)

const outer, inner = 0, 1

// stagedTilings are those of a GPU, largest first.
var stagedTilings = []tiling{
	{tile: [2]int{8, 8}, group: [2]int{16, 16}, step: 8},
	{tile: [2]int{8, 4}, group: [2]int{8, 16}, step: 16},
	{tile: [2]int{4, 4}, group: [2]int{8, 8}, step: 16},
}

// block returns the outputs of one workgroup along a side.
func (t tiling) block(side int) int { return t.tile[side] * t.group[side] }

func (t tiling) invocations() int { return t.group[outer] * t.group[inner] }

// pitch returns the distance in shared memory between two depths of a factor.
// The padding spreads them over its banks, and keeps quads aligned.
func (t tiling) pitch(side int) int { return t.block(side) + 4 }

// productCut cuts a long depth where outputs are too few to fill the device.
// It may look at nothing but the extents and the device.
func (l *lowering) productCut(e extents) cut {
	enough, shortest := 1<<18, 256
	if l.Software {
		enough, shortest = 1<<12, 1024
	}
	depth := e[kernel.Depth]
	parts := min(enough/e.outputs(), depth/shortest, 256)
	return cutEvery(depth, ceilDiv(depth, max(parts, ceilDiv(depth, maxLoop))))
}

// choice names t by its block of rows, columns and depth, and by its tile.
func (t tiling) choice() shader.Choice {
	row, col := outer, inner
	suffix := ""
	if t.sides[outer] == kernel.Col {
		row, col, suffix = inner, outer, " transposed"
	}
	name := [...]string{"loose", "aligned", "staged"}[t.family]
	return shader.Choice(fmt.Sprintf("%s %dx%dx%d %dx%d%s", name, t.block(row), t.block(col), t.step, t.tile[row], t.tile[col], suffix))
}

type productOrder struct{ cut }

func (l *lowering) productOrder(_ *kernel.Kernel, e extents) productOrder {
	return productOrder{l.productCut(e)}
}

// tilings returns those that fit the device, the default first.
func (l *lowering) tilings(k *kernel.Kernel, e extents, o productOrder) []tiling {
	all := []tiling{l.defaultTiling(k, e, k.Values[resultOf(k)].DType, o.parts)}
	if all[0].step == 1 {
		return all
	}
	others := []tiling{{family: loose, tile: [2]int{4, 4}, group: [2]int{1, 1}, step: 4}}
	for _, s := range stagedTilings {
		if s.family = staged; s.invocations() <= l.MaxInvocations && !l.Software {
			others = append(others, s)
		}
	}
	for _, tile := range [][2]int{{16, 1}, {16, 2}, {8, 4}} {
		others = append(others, tiling{family: aligned, tile: tile, group: [2]int{1, l.fit(max(l.SubgroupSize, 4))}, step: 4})
	}
	for _, t := range others {
		if t.sides = all[0].sides; !slices.Contains(all, t) {
			all = append(all, t)
		}
	}
	return all
}

func (l *lowering) defaultTiling(k *kernel.Kernel, e extents, dt ir.DType, parts int) tiling {
	t := tiling{family: loose, sides: [2]kernel.Role{kernel.Row, kernel.Col}, tile: [2]int{1, 1}, group: [2]int{1, 1}, step: 1}
	// Tiles take longer to compile than a small product ever runs.
	small := 1 << 18
	if l.Software {
		small = 1 << 15
	}
	if l.Plain || dt == ir.Int64 || e.outputs() < small/e[kernel.Depth] {
		return t
	}
	if l.Software {
		return l.softwareTiling(k, t, e)
	}
	rows, cols := e[kernel.Row], e[kernel.Col]
	if min(rows, cols) >= 16 {
		for i, s := range stagedTilings {
			blocks := e[kernel.Batch] * parts * ceilDiv(rows, s.block(outer)) * ceilDiv(cols, s.block(inner))
			fills := blocks >= 128 && rows >= s.block(outer) && cols >= s.block(inner)
			fits := s.invocations() <= l.MaxInvocations && 4*s.step*(s.pitch(outer)+s.pitch(inner)) <= l.MaxSharedBytes
			if fits && (fills || i == len(stagedTilings)-1) {
				s.family, s.sides = staged, t.sides
				return s
			}
		}
	}
	if cols < rows {
		t.sides = [2]kernel.Role{kernel.Col, kernel.Row}
	}
	t.tile[outer], t.step = min(floorPow2(e[t.sides[outer]]), 4), 4
	return t
}

// softwareTiling makes tiles long on the outer side, since each gather of the
// inner factor then serves many outputs.
func (l *lowering) softwareTiling(k *kernel.Kernel, t tiling, e extents) tiling {
	lanes := l.fit(max(l.SubgroupSize, 4))
	narrow := e[kernel.Col] < 2*lanes && e[kernel.Row] > e[kernel.Col]
	if narrow || isPadded(k, kernel.Row) && e[kernel.Row] >= 2*lanes {
		t.sides = [2]kernel.Role{kernel.Col, kernel.Row}
	}
	t.step = 4
	if e[t.sides[inner]] < lanes {
		return t
	}
	t.family, t.group[inner] = aligned, lanes
	t.tile[outer] = 16
	// The larger tile runs faster, but takes three times as long to compile.
	if e.outputs() >= largeProduct/e[kernel.Depth] && e[t.sides[inner]] >= 2*lanes {
		t.tile = [2]int{32, 2}
	}
	t.tile[outer] = min(ceilPow2(e[t.sides[outer]]), t.tile[outer])
	return t
}

// largeProduct is a number of multiply-adds.
const largeProduct = 1 << 28

// isPadded reports whether a side's factor has bounds along it, as the patches
// of a convolution do. Its addresses are then better computed across
// invocations than one by one.
func isPadded(k *kernel.Kernel, role kernel.Role) bool {
	return slices.ContainsFunc(k.Values, func(v kernel.Value) bool {
		return k.Moves(v.Index, kernel.Depth) &&
			slices.ContainsFunc(v.Bounds, func(b kernel.Bound) bool { return k.Moves(b.Index, role) })
	})
}
