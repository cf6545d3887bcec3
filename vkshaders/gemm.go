package vkshaders

import (
	"fmt"
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/graph/quant"
	"github.com/reprise/reprise/vkshaders/internal/arith"
	"github.com/reprise/reprise/vkshaders/shader"
)

// A matmul is a tiled GEMM. Each workgroup computes one block of the result, and
// each team in it (usually one invocation) keeps a tile of that block in registers:
//
//	for each step along K:
//		load a slice of each operand, through its prologue
//		add their product to the tile
//	run the epilogue on the tile, and store it
//
// The prologue is whatever is fused into an operand's loads, and the epilogue whatever
// is fused into the stores. The families (a file each) differ in how the slices
// reach the registers. With too few blocks to fill the device, K is split (splitk.go).

func (l *lowering) matmul(k *kernel.Kernel, whole extents) {
	o := l.gemmOrder(k, whole)
	t := pick(l, l.tilings(k, whole, o))
	if o.parts == 1 {
		l.gemmPass(k, o.splitK, t)
		return
	}
	first, second := l.inTwoPasses(k, o.parts, false)
	l.gemmPass(first, o.splitK, t)
	l.finish(second, whole, o.parts)
}

func (l *lowering) matmulConfigs(k *kernel.Kernel) []shader.KernelConfig {
	whole := extentsOf(k)
	return namesOf(l.tilings(k, whole, l.gemmOrder(k, whole)))
}

// matmulProblem describes the prologues, which run at every step along K. It leaves
// out the epilogue, which runs once for each output.
func matmulProblem(k *kernel.Kernel) string {
	args := k.Values[resultOf(k)].Args
	return fmt.Sprintf("half:%t integer:%t %q %q", k.Half, k.Integer, expressionOf(k, args[0]), expressionOf(k, args[1]))
}

// gemm emits the code of a MatMul kernel.
type gemm struct {
	tiling
	*emitter
	result   int        // the MatMul value
	operands [2]operand // its arguments, by side

	batch      point
	origin     [2]value // the workgroup's first output along each side
	member     [2]value // the team's position in the workgroup
	ends       [2]value // the extent of each side
	start, end value    // the interval of K
	exact      bool     // no step reaches past the end
	valid      value    // the workgroup has a block; a grid may have spare ones
}

func (l *lowering) gemmPass(k *kernel.Kernel, c splitK, t tiling) {
	ext := extentsOf(k)
	p := l.newSpec("matmul", t.family.shaders(t))
	p.pressure = shader.HighPressure
	p.key = append(p.key, t.family.String()...)
	p.fixed(int(t.sides[outer]), t.tile[outer], t.tile[inner], t.group[outer], t.group[inner], t.team, t.step)
	var vec4s []kernel.Role
	if t.step > 1 {
		vec4s = append(vec4s, kernel.K)
	}
	for side, role := range t.sides {
		if t.tile[side] >= 4 {
			vec4s = append(vec4s, role)
		}
	}
	p.describe(k, vec4s)
	split := p.describeSplit(c)
	described := gemm{tiling: t, result: resultOf(k), operands: [2]operand{p.describeOperand(t, outer), p.describeOperand(t, inner)}}
	t.family.describe(p, &described)
	// Generic code serves any K, so it knows only what vec4s or blocks make K a multiple of.
	multiple := ext[kernel.K]
	switch {
	case !l.generic:
	case slices.ContainsFunc(described.operands[:], func(f operand) bool { return f.blocks != nil && f.blocks.role == kernel.K }):
		multiple = quant.MinBlock
	case p.axes[kernel.K].vec4s:
		multiple = 4
	default:
		multiple = 1
	}
	described.exact = p.flag(multiple%t.step == 0)

	var ends [2]num
	var perSide [2]divisor
	tasks := ext[kernel.Batch]
	for side, role := range t.sides {
		blocks := ceilDiv(ext[role], t.block(side))
		ends[side], perSide[side] = p.param(ext[role]), newDivisor(blocks, p.param)
		tasks *= blocks
	}
	perPart, count := newDivisor(tasks, p.param), p.param(tasks*c.parts)

	size, groups := t.invocations(), tasks*c.parts
	_, isLoose := t.family.(loose)
	if isLoose {
		size = l.groupSize(true)
		groups = ceilDiv(groups, size)
	}
	work := 2 * int64(ext.outputs()) * int64(ext[kernel.K])
	p.dispatch(size, groups, work, func(e *emitter) {
		m := described
		m.emitter = e
		var task value
		if isLoose {
			task, m.valid = e.claim(e.Global(), count)
		} else {
			task, m.valid = e.claim(e.Group(), count)
		}
		task, m.start, m.end = e.enterPart(split, task, perPart)
		for _, side := range []int{inner, outer} {
			var block value
			task, block = e.divMod(task, perSide[side])
			m.origin[side], m.ends[side] = block.Mul(t.block(side)), e.num(ends[side])
		}
		m.batch[kernel.Batch] = e.place(kernel.Batch, task)
		t.family.multiply(&m)
	})
}

// resultOf returns a kernel's MatMul value.
func resultOf(k *kernel.Kernel) int {
	return slices.IndexFunc(k.Values, func(v kernel.Value) bool { return v.Op == ir.MatMul })
}

// enlist places the invocation's team in its workgroup, given its number there.
func (m *gemm) enlist(team value) {
	m.member = [2]value{m.Uint(0), team}
	if m.group[outer] > 1 {
		m.member = [2]value{team.Shr(log2(m.group[inner])), team.And(m.group[inner] - 1)}
	}
}

// zeros returns the sums of a tile before any term.
func (m *gemm) zeros() []value {
	return repeat(m.Zero(arith.Type(m.k.Values[m.result].DType)), m.tile[outer]*m.tile[inner])
}

// offset returns where output i of the team's tile lies in its workgroup's
// block. Tiles are interleaved in vec4s, so that neighbouring teams touch
// neighbouring memory.
func (m *gemm) offset(side int, i value) value {
	run := min(m.tile[side], 4)
	return m.member[side].MulAdd(run, i.And(-run).MulAdd(m.group[side], i.And(run-1)))
}

// places returns n places along a side, from an offset in the workgroup's block.
func (m *gemm) places(side int, offset value, n int) []place {
	return m.run(m.sides[side], m.origin[side].Add(offset), n, m.ends[side])
}

// runs returns the places of the team's tile along a side, in runs of up to four.
func (m *gemm) runs(side int) [][]place {
	var runs [][]place
	n := min(m.tile[side], 4)
	for i := 0; i < m.tile[side]; i += n {
		runs = append(runs, m.places(side, m.offset(side, m.Uint(i)), n))
	}
	return runs
}

// placesAlongK returns n places along K.
func (m *gemm) placesAlongK(start value, n int) []place {
	if m.exact {
		return m.run(kernel.K, start, n, value{})
	}
	return m.run(kernel.K, start, n, m.end)
}

// epilogue stores a tile. It loops over the outer side, so that what is fused into the
// stores is compiled once, for one line. Registers cannot be
// indexed, so each iteration takes the first line and moves the others up.
func (m *gemm) epilogue(sums []value) {
	width := m.tile[inner]
	line := func(i value, sums []value) []value {
		m.epilogueLine(m.offset(outer, i), slices.Concat(m.runs(inner)...), sums[:width])
		return slices.Concat(sums[width:], sums[len(sums)-width:])
	}
	if m.tile[outer] == 1 {
		line(m.Uint(0), sums)
		return
	}
	m.FoldRolled(0, m.tile[outer], 1, sums, line)
}

// epilogueLine runs the kernel's stores for sums at some places along the inner
// side, and at one offset in the workgroup's block along the outer.
func (m *gemm) epilogueLine(offset value, places []place, sums []value) {
	at := m.places(outer, offset, 1)[0]
	frames := m.frame(m.batch.with(m.sides[outer], at)).along(m.sides[inner], places)
	for j, f := range frames {
		f.values[m.result] = sums[j]
	}
	m.store(frames, m.sides[inner], m.valid.And(at.valid), allStores)
}
