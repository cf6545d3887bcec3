package vkshaders

import (
	"cmp"
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/vkshaders/internal/spirv"
	"github.com/reprise/reprise/vkshaders/shader"
)

// matrixStage is what the families on cooperative matrices have in common. A team is a
// subgroup, whose tile is some matrices of one shape.
//
// The shared memory is an array of 16-byte cells, which gives matrices the alignment
// that they need. An operand has a line along K for each place along its side. A cell of
// padding after each line, and another after each matrix's lines, avoids bank conflicts.
// At the end the sums pass through the same memory, to reach the epilogue.
type matrixStage struct {
	shader.MatrixShape
	perCell int // elements of an operand
}

const cellFloats = 4

// matrixFamily is a family that embeds matrixStage.
type matrixFamily interface {
	family
	tiles() matrixStage
}

func (c matrixStage) tiles() matrixStage { return c }

func (c matrixStage) describe(p *shaderSpec, m *gemm) {
	p.fixed(c.M, c.N, c.K)
	p.subgroup = m.team
	p.describeLayouts(m)
}

// suitsMatrices reports whether a matmul is better on matrix units, if the device has any.
func (l *lowering) suitsMatrices(e extents) bool {
	return l.preference().subgroup > 0 && e.thin() > maxThin && !l.isSmall(e)
}

// matrixSubgroup returns the size of the subgroups that hold cooperative matrices.
func (l *lowering) matrixSubgroup() int {
	return min(max(cmp.Or(l.preference().subgroup, l.SubgroupSize), l.MinSubgroup), l.MaxSubgroup)
}

// matrixOrder takes the largest of some shapes for which a family has a tiling.
func (l *lowering) matrixOrder(e extents, shapes []shader.MatrixShape, of func(shader.MatrixShape) matrixFamily) (gemmOrder, bool) {
	var all []tiling
	largest := 0
	for _, s := range shapes {
		if some := l.matrixTilings(of(s)); some != nil && s.M*s.N*s.K > largest {
			all, largest = some, s.M*s.N*s.K
		}
	}
	split := l.splitGEMM(e)
	return gemmOrder{split, func(piece *kernel.Kernel) []tiling {
		kept := all
		if !stagesLightly(piece) {
			kept = slices.DeleteFunc(slices.Clone(all), func(t tiling) bool { return t.sumsEach() > usualSums })
		}
		return slices.Concat([]tiling{largestThatFills(kept, e, split, 128)}, kept)
	}}, all != nil
}

// usualSums is how many sums an invocation has registers for, whatever its prologues are.
// If they are light, and its subgroup is not narrow, it has room for twice as many.
const usualSums = 64

func (t tiling) sumsEach() int { return t.tile[outer] * t.tile[inner] / t.team }

// stagesLightly reports whether both operands are whole vectors that need no prologue,
// and no test for the end of K.
func stagesLightly(k *kernel.Kernel) bool {
	if k.Integer {
		return true
	}
	for side, arg := range operandsOf(k, upright) {
		v := &k.Values[unwidened(k, arg)]
		if v.Op != ir.Load || len(v.Bounds) > 0 || v.Dynamic.Limit > 0 ||
			!isVec8(k, &v.Access, v.DType, kernel.K) && !isVec8(k, &v.Access, v.DType, upright[side]) {
			return false
		}
	}
	first, end := dimsOf(k, kernel.K)
	return end == first+1 && k.Extent(kernel.K)%maxStep == 0
}

// matrixTilings returns those of a family that fit the device, largest first.
func (l *lowering) matrixTilings(f matrixFamily) []tiling {
	if !l.Subgroups || l.MaxSubgroup == 0 {
		return nil
	}
	usual := l.matrixTilingsAmong(f, 2*usualSums, [][2][2]int{
		{{64, 64}, {2, 2}},
		{{64, 32}, {2, 4}},
		{{32, 32}, {4, 4}},
		{{64, 32}, {2, 2}},
		{{32, 32}, {4, 2}},
		{{32, 32}, {2, 2}},
		{{32, 16}, {2, 4}},
		{{32, 16}, {1, 2}},
		{{16, 16}, {2, 2}},
		{{8, 8}, {2, 2}},
	})
	if slices.ContainsFunc(usual, func(t tiling) bool { return t.sumsEach() <= usualSums }) {
		return usual
	}
	// A shape too large for those, as Adreno's are, is a tile by itself.
	one := [2]int{ceilPow2(f.tiles().M), ceilPow2(f.tiles().N)}
	return l.matrixTilingsAmong(f, usualSums, [][2][2]int{{one, {2, 2}}, {one, {1, 2}}, {one, {1, 1}}})
}

// matrixTilingsAmong takes pairs of a subgroup's tile and a workgroup's subgroups.
func (l *lowering) matrixTilingsAmong(f matrixFamily, mostSums int, shapes [][2][2]int) []tiling {
	c, subgroup := f.tiles(), l.matrixSubgroup()
	var all []tiling
	for _, shape := range shapes {
		t := tiling{family: f, sides: upright, tile: shape[0], group: shape[1], team: subgroup, step: maxStep}
		whole := t.tile[outer]%c.M == 0 && t.tile[inner]%c.N == 0 && t.step%c.K == 0 && c.M%8 == 0 && c.N%8 == 0 && c.K%8 == 0
		busy := min(t.share(outer), t.share(inner)) >= c.perCell
		if whole && busy && t.sumsEach() <= min(mostSums, 4*subgroup) && l.fits(t) {
			all = append(all, t)
		}
	}
	return all
}

// share returns the elements of a side's operand that an invocation stages at each step.
func (t tiling) share(side int) int { return t.block(side) * t.step / t.invocations() }

// size returns a matrix's extent along a side, and count how many a tile has there.
func (c matrixStage) size(side int) int           { return [2]int{c.M, c.N}[side] }
func (c matrixStage) count(m *gemm, side int) int { return m.tile[side] / c.size(side) }

// pitch returns the cells from one line of a matrix to the next.
func (c matrixStage) pitch() int { return maxStep/c.perCell + 1 }

func (c matrixStage) operandCells(t tiling, side int) int {
	return t.block(side)*c.pitch() + t.block(side)/c.size(side)
}

// A band is one row of matrices from each subgroup: the sums that pass through
// shared memory at once.
func (c matrixStage) bandLines(t tiling) int { return t.group[outer] * c.M }
func (matrixStage) bandPitch(t tiling) int   { return t.block(inner)/cellFloats + 1 }

// stageLen returns the cells of shared memory.
func (c matrixStage) stageLen(t tiling) int {
	return max(c.operandCells(t, outer)+c.operandCells(t, inner), c.bandLines(t)*c.bandPitch(t))
}

// enter places the subgroup in its workgroup, and returns the cells.
func (c matrixStage) enter(m *gemm) spirv.Array {
	subgroup, _ := m.Subgroups()
	m.enlist(subgroup)
	return m.Shared(spirv.Uint4, c.stageLen(m.tiling))
}

// cell returns the cell that holds an element of a side's operand.
func (c matrixStage) cell(m *gemm, side int, offset, k value) value {
	line := offset.MulAdd(c.pitch(), offset.Shr(log2(c.size(side))))
	return line.Add(k.Shr(log2(c.perCell))).Add(side * c.operandCells(m.tiling, outer))
}

// load returns matrix i of the tile's along a side, at some k within the step.
func (c matrixStage) load(m *gemm, stage spirv.Array, side, i, k int) value {
	first := c.cell(m, side, m.member[side].Mul(m.tile[side]), m.Uint(0)).Add(i*(c.size(side)*c.pitch()+1) + k/c.perCell)
	return stage.LoadMatrix([2]spirv.Type{spirv.LeftMatrix, spirv.RightMatrix}[side], first, c.pitch(), side == outer)
}

// zeros returns the sums of a tile before any term, row by row.
func (c matrixStage) zeros(m *gemm) []value {
	return repeat(m.ZeroMatrix(), c.count(m, outer)*c.count(m, inner))
}

// store passes the sums through shared memory a band at a time, since
// only the driver knows which elements of a matrix an invocation holds.
func (c matrixStage) store(m *gemm, stage spirv.Array, sums []value) {
	height, pitch, cells := c.M, c.bandPitch(m.tiling), m.block(inner)/cellFloats
	across := c.count(m, inner)
	m.FoldRolled(0, len(sums)/across, 1, nil, func(band value, _ []value) []value {
		first := m.member[outer].MulAdd(height*pitch, m.member[inner].Mul(m.tile[inner]/cellFloats))
		for i := 0; i < len(sums); i += across {
			m.If(band.Equal(i/across), func() {
				for j, sum := range sums[i:][:across] {
					stage.StoreMatrix(first.Add(j*c.N/cellFloats), pitch, sum)
				}
			})
		}
		m.Barrier()
		m.For(m.Local(), c.bandLines(m.tiling)*cells, m.invocations(), func(i value) {
			line, column := i.Shr(log2(cells)), i.And(cells-1)
			cell, vec4 := stage.Load(line.MulAdd(pitch, column)), make([]value, cellFloats)
			for j := range vec4 {
				vec4[j] = cell.At(j).AsFloat()
			}
			offset := line.Shr(log2(height)).MulAdd(m.tile[outer], band.MulAdd(height, line.And(height-1)))
			m.epilogueLine(offset, m.places(inner, column.Mul(cellFloats), cellFloats), vec4)
		})
		m.Barrier()
		return nil
	})
}
