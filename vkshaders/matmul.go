package vkshaders

import (
	"slices"

	"github.com/reprise/reprise/internal/ir"
	"github.com/reprise/reprise/internal/kernel"
	"github.com/reprise/reprise/vkshaders/internal/arith"
)

func (l *lowering) matmul(k *kernel.Kernel, whole extents) {
	o := l.productOrder(k, whole)
	c, t := o.cut, l.chooseTiling(k, whole, o)
	if c.parts == 1 {
		l.matmulPass(k, c, t)
		return
	}
	first, second := l.inTwoPasses(k, c.parts, false)
	l.matmulPass(first, c, t)
	l.finish(second, whole, c.parts)
}

// product is the template of a MatMul kernel. Each output is one chain of
// multiply-adds along its part of Depth.
type product struct {
	tiling
	*emitter
	result  int    // the MatMul value
	factors [2]int // its arguments, by side

	batch      point
	origin     [2]value // the workgroup's first output along each side
	member     [2]value // the invocation's position in the workgroup
	ends       [2]value // the extent of each side
	start, end value    // the interval of Depth
	exact      bool     // no step reaches past the end
}

func (l *lowering) matmulPass(k *kernel.Kernel, c cut, t tiling) {
	result, ext := resultOf(k), extentsOf(k)

	p := l.newProgram("matmul")
	p.fixed(int(t.family), int(t.sides[outer]), t.tile[outer], t.tile[inner], t.group[outer], t.group[inner], t.step)
	var quads []kernel.Role
	if t.step > 1 {
		quads = append(quads, kernel.Depth)
	}
	for side, role := range t.sides {
		if t.tile[side] >= 4 {
			quads = append(quads, role)
		}
	}
	p.describe(k, quads)
	span := p.describeSpan(c)
	exact := p.flag(t.step == 1 || t.step == 4 && p.axes[kernel.Depth].quads || !l.generic && ext[kernel.Depth]%t.step == 0)

	var ends [2]num
	var perSide [2]divisor
	tasks := ext[kernel.Batch]
	for side, role := range t.sides {
		blocks := ceilDiv(ext[role], t.block(side))
		ends[side], perSide[side] = p.param(ext[role]), newDivisor(blocks, p.param)
		tasks *= blocks
	}
	perPart, count := newDivisor(tasks, p.param), p.param(tasks*c.parts)
	var alongDepth [2]bool
	if t.family == staged {
		alongDepth = p.describeFetches(t, result)
	}

	size, groups := t.invocations(), tasks*c.parts
	if t.family == loose {
		size = l.groupSize(true)
		groups = ceilDiv(groups, size)
	}
	work := 2 * int64(ext.outputs()) * int64(ext[kernel.Depth])
	p.dispatch(size, groups, work, func(e *emitter) {
		m := &product{tiling: t, emitter: e, result: result, factors: factorsOf(k, t, result), exact: exact}
		task := e.Group()
		switch t.family {
		case loose:
			task, m.member = e.Global(), [2]value{e.Uint(0), e.Uint(0)}
		case aligned:
			m.member = [2]value{e.Uint(0), e.Local()}
		case staged:
			m.member = [2]value{e.Local().Shr(log2(t.group[inner])), e.Local().And(t.group[inner] - 1)}
		}
		task, valid := e.claim(task, count)
		task, m.start, m.end = e.enterPart(span, task, perPart)
		for _, side := range []int{inner, outer} {
			var block value
			task, block = e.divMod(task, perSide[side])
			m.origin[side], m.ends[side] = block.Mul(t.block(side)), e.num(ends[side])
		}
		m.batch[kernel.Batch] = e.place(kernel.Batch, task)

		sums := repeat(e.Zero(arith.Type(k.Values[result].DType)), t.tile[outer]*t.tile[inner])
		if t.family == staged {
			sums = m.sumStaged(sums, alongDepth)
		} else {
			sums = m.sumDirect(sums)
		}
		m.storeTile(sums, valid)
	})
}

// resultOf returns a kernel's MatMul value.
func resultOf(k *kernel.Kernel) int {
	return slices.IndexFunc(k.Values, func(v kernel.Value) bool { return v.Op == ir.MatMul })
}

// factorsOf returns the arguments of a MatMul value, by side.
func factorsOf(k *kernel.Kernel, t tiling, result int) [2]int {
	args := k.Values[result].Args
	if t.sides[outer] == kernel.Row {
		return [2]int{args[0], args[1]}
	}
	return [2]int{args[1], args[0]}
}

// offset returns where output i of the invocation's tile lies in its
// workgroup's block. Tiles are interleaved in quads, so that neighbouring
// invocations touch neighbouring memory.
func (m *product) offset(side int, i value) value {
	run := min(m.tile[side], 4)
	return m.member[side].MulAdd(run, i.And(-run).MulAdd(m.group[side], i.And(run-1)))
}

// places returns those of the invocation's tile along a side.
func (m *product) places(side int) []place {
	var places []place
	run := min(m.tile[side], 4)
	for i := 0; i < m.tile[side]; i += run {
		start := m.origin[side].Add(m.offset(side, m.Uint(i)))
		places = append(places, m.run(m.sides[side], start, run, m.ends[side])...)
	}
	return places
}

// depths returns n places along Depth.
func (m *product) depths(start value, n int) []place {
	if m.exact {
		return m.run(kernel.Depth, start, n, value{})
	}
	return m.run(kernel.Depth, start, n, m.end)
}

// factor returns an element of one side's factor, or zero beyond the depth.
func (m *product) factor(side int, at, depth place) value {
	v := m.frame(m.batch.with(m.sides[side], at).with(kernel.Depth, depth)).value(m.factors[side])
	return depth.valid.Select(v, m.Zero(v.Type()))
}

// sumDirect loads each invocation's factors straight into its registers.
func (m *product) sumDirect(sums []value) []value {
	outers, inners := m.places(outer), m.places(inner)
	return m.Fold(m.start, m.end, m.step, sums, func(k value, sums []value) []value {
		depths := m.depths(k, m.step)
		var ys []value
		for _, depth := range depths {
			for _, at := range inners {
				ys = append(ys, m.factor(inner, at, depth))
			}
		}
		for i, at := range outers {
			row := sums[i*len(inners):][:len(inners)]
			for d, depth := range depths {
				x := m.factor(outer, at, depth)
				for j := range row {
					row[j] = arith.MulAdd(x, ys[d*len(inners)+j], row[j])
				}
			}
		}
		return sums
	})
}

// storeTile loops over the outer side, so that what is fused into the stores is
// compiled once for a line and not for the whole tile. Registers cannot be
// indexed, so each iteration takes the first line and moves the others up.
func (m *product) storeTile(sums []value, valid value) {
	width := m.tile[inner]
	line := func(i value, sums []value) []value {
		at := m.run(m.sides[outer], m.origin[outer].Add(m.offset(outer, i)), 1, m.ends[outer])[0]
		frames := m.frame(m.batch.with(m.sides[outer], at)).along(m.sides[inner], m.places(inner))
		for j, f := range frames {
			f.values[m.result] = sums[j]
		}
		m.store(frames, m.sides[inner], valid.And(at.valid), allStores)
		return slices.Concat(sums[width:], sums[len(sums)-width:])
	}
	if m.tile[outer] == 1 {
		line(m.Uint(0), sums)
		return
	}
	m.Fold(0, m.tile[outer], 1, sums, line)
}
