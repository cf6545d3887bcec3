package vkshaders

import (
	"github.com/reprise/reprise/internal/ir"
	"github.com/reprise/reprise/internal/kernel"
	"github.com/reprise/reprise/vkshaders/internal/arith"
	"github.com/reprise/reprise/vkshaders/internal/spirv"
)

// rankedUpdates is the most updates that are put in order at once. That takes
// time as their square, so a fixed number keeps the whole linear.
const rankedUpdates = 1 << 12

// scatter lowers a Scatter kernel. Every element has one owner, which adds what
// falls to it in the order of Depth, so no atomics are needed. The work follows
// the number of updates, not the size of the table.
//
// An owner is at first a whole row. Where rows are too few to fill a GPU but all
// have the same indices, as in an embedding's gradient, the updates are sorted by
// index, and each element is its own. Otherwise a row has several, which share
// out its elements by the low bits of their index.
func (l *lowering) scatter(k *kernel.Kernel) {
	rows, depth, s := k.Extent(kernel.Row), k.Extent(kernel.Depth), &k.Stores[0]
	owners := 1
	if !l.Software && !l.Plain && s.Dynamic.Limit > 0 && !k.Moves(s.Index, kernel.Depth) {
		owners = min(ceilPow2(ceilDiv(1<<15, rows)), ceilPow2(s.Dynamic.Limit), 256)
	}
	if owners > 1 && rows >= 32 && depth >= 256 && !k.Varying(kernel.Row)[s.Dynamic.Value] {
		sorted := l.scratch(8 * min(depth, rankedUpdates))
		for from := 0; from < depth; from += rankedUpdates {
			n := min(rankedUpdates, depth-from)
			l.rankUpdates(k, sorted, from, n)
			l.addSorted(k, sorted, n)
		}
		return
	}
	for from := 0; from < depth; from += maxLoop {
		l.scatterPass(k, owners, from, min(from+maxLoop, depth))
	}
}

func (l *lowering) scatterPass(k *kernel.Kernel, owners, from, to int) {
	p := l.newProgram("scatter")
	p.describe(k, nil)
	rows := k.Extent(kernel.Row)
	perOwner, count, mask := newDivisor(rows, p.param), p.param(rows*owners), p.param(owners-1)
	start, end := p.param(from), p.param(to)

	size := l.groupSize(true)
	work := int64(rows) * int64(to-from) * int64(p.cost+owners)
	p.dispatch(size, ceilDiv(rows*owners, size), work, func(e *emitter) {
		task, valid := e.claim(e.Global(), count)
		owner, row := e.divMod(task, perOwner)
		pt, a := point{kernel.Row: e.place(kernel.Row, row)}, &e.stores[0]
		e.For(e.num(start), e.num(end), 1, func(i value) {
			f := e.frame(pt.with(kernel.Depth, e.place(kernel.Depth, i)))
			mine := valid
			if a.dynamic >= 0 {
				mine = mine.And(f.dynamicIndex(a).And(e.num(mask)).Equal(owner))
			}
			e.If(mine, func() {
				sum := e.apply(ir.Add, f.load(a), f.value(k.Stores[0].Value))
				e.write(a.buffer, f.address(a, f.pt), arith.ToBits(sum))
			})
		})
	})
}

// rankUpdates sorts n updates by index, stably: a workgroup finds the place of one
// by counting those that come before it. At that place it records the update's
// number along Depth and, if it is the first with its index, how many have that.
func (l *lowering) rankUpdates(k *kernel.Kernel, sorted, from, n int) {
	p := l.newProgram("rank")
	out, index := p.useAll(sorted, true), k.Stores[0].Dynamic
	p.describe(derive(k, kernel.Sort), nil, index.Value)
	last, start, count := p.param(index.Limit-1), p.param(from), p.param(n)
	subgroups, size := p.flag(l.Subgroups), l.groupSize(true)

	p.dispatch(size, n, int64(n)*int64(n)*int64(p.cost+4), func(e *emitter) {
		task, valid := e.claim(e.Group(), count)
		indexOf := func(i value) value {
			f := e.frame(point{kernel.Depth: e.place(kernel.Depth, e.num(start).Add(i))})
			return f.value(index.Value).SignedMax(0).SignedMin(e.num(last))
		}
		own := indexOf(task)
		counts := e.Fold(e.Local(), e.num(count), size, repeat(e.Uint(0), 3), func(i value, counts []value) []value {
			other := indexOf(i)
			same := other.Equal(own)
			for j, holds := range []value{other.Less(own), same.And(i.Less(task)), same} {
				counts[j] = counts[j].Add(holds.Select(1, 0))
			}
			return counts
		})
		for j := range counts {
			counts[j] = e.acrossGroup(ir.Add, counts[j], size, subgroups)
		}
		lower, earlier, equal := counts[0], counts[1], counts[2]
		e.If(valid.And(e.Local().Equal(0)), func() {
			e.write(out, lower.Add(earlier), spirv.Vector(e.num(start).Add(task), earlier.Equal(0).Select(equal, 0)))
		})
	})
}

// addSorted has an invocation for each row at each sorted update. Those at the
// first of an index add all that have it.
func (l *lowering) addSorted(k *kernel.Kernel, sorted, n int) {
	p := l.newProgram("segments")
	in := p.useAll(sorted, false)
	p.describe(k, nil)
	rows := k.Extent(kernel.Row)
	perUpdate, count := newDivisor(rows, p.param), p.param(rows*n)

	size := l.groupSize(true)
	p.dispatch(size, ceilDiv(rows*n, size), int64(rows)*int64(n)*int64(p.cost+4), func(e *emitter) {
		task, valid := e.claim(e.Global(), count)
		first, row := e.divMod(task, perUpdate)
		pt, a := point{kernel.Row: e.place(kernel.Row, row)}, &e.stores[0]
		update := func(at value) *frame {
			return e.frame(pt.with(kernel.Depth, e.place(kernel.Depth, e.read(in, spirv.Uint2, at).At(0))))
		}
		length := e.read(in, spirv.Uint2, first).At(1)
		e.If(valid.And(length.Greater(0)), func() {
			f := update(first)
			sum := e.Fold(first, first.Add(length), 1, []value{f.load(a)}, func(at value, sum []value) []value {
				return []value{e.apply(ir.Add, sum[0], update(at).value(k.Stores[0].Value))}
			})[0]
			e.write(a.buffer, f.address(a, f.pt), arith.ToBits(sum))
		})
	})
}
