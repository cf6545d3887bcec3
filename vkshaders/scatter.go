package vkshaders

import (
	"github.com/reprise/reprise/internal/ir"
	"github.com/reprise/reprise/internal/kernel"
	"github.com/reprise/reprise/vkshaders/internal/arith"
)

// scatter lowers a Scatter kernel. Every element has one owner, which walks
// Depth in order and adds what falls to it, so no atomics are needed. The work
// follows the number of updates, not the size of the table.
//
// Where rows are too few to fill a GPU, each has several owners, which share
// out its elements by the low bits of their index.
func (l *lowering) scatter(k *kernel.Kernel) {
	rows, depth, s := k.Extent(kernel.Row), k.Extent(kernel.Depth), &k.Stores[0]
	owners := 1
	if !l.Software && !l.Plain && s.Dynamic.Limit > 0 && !k.Moves(s.Index, kernel.Depth) {
		owners = min(ceilPow2(ceilDiv(1<<15, rows)), ceilPow2(s.Dynamic.Limit), 256)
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
