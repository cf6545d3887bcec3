package vkshaders

import (
	"cmp"
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/vkshaders/internal/arith"
	"github.com/reprise/reprise/vkshaders/internal/spirv"
	"github.com/reprise/reprise/vkshaders/shader"
)

// A cooperative GEMM runs on tensor cores. It stages its operands in shared memory
// as Float16, as gemm_staged.go does, and each subgroup multiplies cooperative
// matrices from there into Float32 sums. The sums then pass back through the same
// memory, to reach the epilogue.
type cooperative struct{ matrix shader.MatrixShape }

func (cooperative) String() string               { return "cooperative" }
func (cooperative) shaders(tiling) shader.Family { return shader.CooperativeGEMM }
func (cooperative) sharedWords(t tiling) int     { return 4 * t.stageLen() }

func (c cooperative) describe(p *shaderSpec, m *gemm) {
	p.fixed(c.matrix.M, c.matrix.N, c.matrix.K)
	p.subgroup = m.team
	p.describeLayouts(m)
	for side, f := range m.operands {
		if v := &p.k.Values[f.value]; v.Op == ir.Cast && p.k.Values[v.Args[0]].DType == ir.Float16 {
			m.operands[side].value = v.Args[0] // it need not be widened and narrowed again
		}
	}
}

// matrix returns the shape of a cooperative tiling's matrices.
func (t tiling) matrix() shader.MatrixShape { return t.family.(cooperative).matrix }

// cooperativeOrder leaves the order of sums to matrices of one shape, K terms at a time.
func (l *lowering) cooperativeOrder(k *kernel.Kernel, e extents) (gemmOrder, bool) {
	if !k.Half || !l.takes(cooperative{}, l.preference().subgroup > 0 && e.thin() > maxThin && !l.isSmall(e)) {
		return gemmOrder{}, false
	}
	shape, split := l.matrixShape(), l.splitGEMM(e)
	return gemmOrder{split, func(*kernel.Kernel) []tiling {
		all := l.cooperativeTilings(shape)
		return slices.Insert(all, 0, largestThatFills(all, e, split, 128))
	}}, shape != shader.MatrixShape{}
}

// matrixShape returns the device's largest shape for which there is a tiling, or zero.
func (l *lowering) matrixShape() shader.MatrixShape {
	usable := slices.DeleteFunc(slices.Clone(l.Matrices), func(s shader.MatrixShape) bool {
		return !l.Subgroups || l.MaxSubgroup == 0 || len(l.cooperativeTilings(s)) == 0
	})
	if len(usable) == 0 {
		return shader.MatrixShape{}
	}
	return slices.MaxFunc(usable, func(a, b shader.MatrixShape) int { return cmp.Compare(a.M*a.N*a.K, b.M*b.N*b.K) })
}

// The shared memory is an array of 16-byte cells, which gives matrices the alignment
// that they need. An operand keeps the layout that it was loaded in, since a matrix
// can be read by rows or by columns. Every line ends in a cell of padding, which
// avoids bank conflicts.
const (
	cellHalves = 8
	cellFloats = 4
)

// cooperativeTilings returns those for a shape that fit the device, largest first.
func (l *lowering) cooperativeTilings(s shader.MatrixShape) []tiling {
	usual := l.cooperativeAmong(s, [][2][2]int{
		{{64, 32}, {2, 4}},
		{{32, 32}, {4, 4}},
		{{32, 32}, {4, 2}},
		{{32, 32}, {2, 2}},
		{{32, 16}, {2, 4}},
		{{16, 16}, {2, 2}},
		{{8, 8}, {4, 4}},
	})
	if usual != nil {
		return usual
	}
	// A shape too large for those, as Adreno's are, is a tile by itself.
	one := [2]int{ceilPow2(s.M), ceilPow2(s.N)}
	return l.cooperativeAmong(s, [][2][2]int{{one, {2, 2}}, {one, {1, 2}}, {one, {1, 1}}})
}

// cooperativeAmong takes pairs of a subgroup's tile and a workgroup's subgroups.
func (l *lowering) cooperativeAmong(s shader.MatrixShape, shapes [][2][2]int) []tiling {
	const mostSums = 64 // in the registers of one invocation
	subgroup := min(max(cmp.Or(l.preference().subgroup, l.SubgroupSize), l.MinSubgroup), l.MaxSubgroup)
	var all []tiling
	for _, shape := range shapes {
		t := tiling{family: cooperative{s}, sides: upright, tile: shape[0], group: shape[1], team: subgroup, step: maxStep}
		whole := t.tile[outer]%s.M == 0 && t.tile[inner]%s.N == 0 && t.step%s.K == 0 &&
			s.M%cellHalves == 0 && s.N%cellHalves == 0 && s.K%cellHalves == 0
		busy := min(t.block(outer), t.block(inner))*t.step/cellHalves >= t.invocations()
		if whole && busy && t.tile[outer]*t.tile[inner] <= mostSums*subgroup && l.fits(t) {
			all = append(all, t)
		}
	}
	return all
}

// operandCells returns the room for a step of a side's operand, either way round.
func (t tiling) operandCells(side int) int {
	return t.block(side)*t.step/cellHalves + max(t.block(side), t.step)
}

// A band is one row of matrices from each subgroup: the sums that pass through
// shared memory at once.
func (t tiling) bandLines() int { return t.group[outer] * t.matrix().M }
func (t tiling) bandPitch() int { return t.block(inner)/cellFloats + 1 }

// stageLen returns the cells of shared memory.
func (t tiling) stageLen() int {
	return max(t.operandCells(outer)+t.operandCells(inner), t.bandLines()*t.bandPitch())
}

// cell returns the cell that holds an element of a side's operand, and the distance
// from there to the next line.
func (m *gemm) cell(side int, offset, k value) (cell value, pitch int) {
	line, along, length := k, offset, m.block(side)
	if m.operands[side].alongK {
		line, along, length = offset, k, m.step
	}
	pitch = length/cellHalves + 1
	return line.MulAdd(pitch, along.Shr(log2(cellHalves))).Add(side * m.operandCells(outer)), pitch
}

func (cooperative) multiply(m *gemm) {
	m.UseMatrices(m.matrix().M, m.matrix().N, m.matrix().K)
	subgroup, _ := m.Subgroups()
	m.enlist(subgroup)
	stage := m.Shared(spirv.Uint4, m.stageLen())

	// load returns the matrices of the subgroup's tile along a side.
	load := func(side int, t spirv.Type, size int, k value) []value {
		var matrices []value
		for i := 0; i < m.tile[side]; i += size {
			cell, pitch := m.cell(side, m.member[side].MulAdd(m.tile[side], i), k)
			byRows := m.operands[side].alongK == (t == spirv.LeftMatrix)
			matrices = append(matrices, stage.LoadMatrix(t, cell, pitch, byRows))
		}
		return matrices
	}
	halves := func(f fetch, k value) []value {
		elements := m.load(f, k)
		for i, v := range elements {
			elements[i] = arith.Cast(v, m.k.Values[m.operands[f.side].value].DType, ir.Float16)
		}
		return elements
	}
	put := func(f fetch, halves []value) {
		cell, _ := m.cell(f.side, f.offset, f.k)
		stage.Store(cell, spirv.Vector(pack(2, halves)...))
	}
	fetches := slices.Concat(m.fetches(outer, cellHalves), m.fetches(inner, cellHalves))
	zeros := repeat(m.ZeroMatrix(), m.tile[outer]/m.matrix().M*m.tile[inner]/m.matrix().N)
	m.storeMatrices(stage, m.inStages(fetches, halves, put, m.matrix().K, zeros, func(k value, sums []value) []value {
		lefts, rights := load(outer, spirv.LeftMatrix, m.matrix().M, k), load(inner, spirv.RightMatrix, m.matrix().N, k)
		for i := range sums {
			sums[i] = sums[i].AddProduct(lefts[i/len(rights)], rights[i%len(rights)])
		}
		return sums
	}))
}

// storeMatrices passes the sums through shared memory a band at a time, since
// only the driver knows which elements of a matrix an invocation holds.
func (m *gemm) storeMatrices(stage spirv.Array, sums []value) {
	height, pitch, cells := m.matrix().M, m.bandPitch(), m.block(inner)/cellFloats
	across := m.tile[inner] / m.matrix().N
	m.FoldRolled(0, len(sums)/across, 1, nil, func(band value, _ []value) []value {
		first := m.member[outer].MulAdd(height*pitch, m.member[inner].Mul(m.tile[inner]/cellFloats))
		for i := 0; i < len(sums); i += across {
			m.If(band.Equal(i/across), func() {
				for j, sum := range sums[i:][:across] {
					stage.StoreMatrix(first.Add(j*m.matrix().N/cellFloats), pitch, sum)
				}
			})
		}
		m.Barrier()
		m.For(m.Local(), m.bandLines()*cells, m.invocations(), func(i value) {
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
