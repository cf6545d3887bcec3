package vkshaders

import (
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/vkshaders/internal/arith"
	"github.com/reprise/reprise/vkshaders/shader"
)

// A scan gives each row to one invocation, which keeps a running sum along it. If rows
// are long and few, K is split, and it becomes reduce-then-scan: sum each part, scan
// those sums, and then scan each part and add the total of the parts before it.

// scan lowers a Scan kernel.
func (l *lowering) scan(k *kernel.Kernel, whole extents) {
	c := l.columnSplit(whole[kernel.Row], whole[kernel.K])
	sum := len(k.Values) - 1
	if c.parts == 1 || whole[kernel.K] <= 256 {
		l.scanPass(k, sum, splitK{1, whole[kernel.K]})
		return
	}
	dt := k.Values[sum].DType
	load := func(a kernel.Access) kernel.Value { return kernel.Value{Op: ir.Load, DType: dt, Access: a} }

	reduction := derive(k, kernel.Reduce)
	reduction.Values[sum].Op, reduction.Inner = ir.ReduceSum, false
	totals, second := l.inTwoPasses(reduction, c.parts, false)
	l.reducePass(totals, order{c, 1, 1})

	inPlace := second.Values[0].Access
	l.scan(&kernel.Kernel{
		Kind:   kernel.Scan,
		Dims:   second.Dims,
		Values: []kernel.Value{load(inPlace), {Op: ir.CumSum, DType: dt, Args: []int{0}}},
		Stores: []kernel.Store{{Value: 1, Access: inPlace}},
	}, extents{1, whole[kernel.Row], 1, c.parts})

	// Each part but the first adds the running total at the end of the one before.
	last := derive(k, kernel.Scan)
	part := add(last, kernel.Value{Op: opPart, DType: ir.Int32})
	one := add(last, kernel.Value{Op: ir.Const, DType: ir.Int32, Const: 1})
	before := totals.Stores[0].Access
	before.Dynamic.Value = add(last, kernel.Value{Op: ir.Sub, DType: ir.Int32, Args: []int{part, one}})
	carry := add(last, kernel.Value{Op: ir.Where, DType: dt, Args: []int{
		add(last, kernel.Value{Op: ir.Less, DType: ir.Bool, Args: []int{part, one}}),
		add(last, kernel.Value{Op: ir.Const, DType: dt}),
		add(last, load(before)),
	}})
	last.Stores = slices.Clone(k.Stores)
	last.Stores[0].Value = add(last, kernel.Value{Op: ir.Add, DType: dt, Args: []int{carry, sum}})
	l.scanPass(last, sum, c)
}

// scanPass runs the CumSum value sum from zero in each part.
func (l *lowering) scanPass(k *kernel.Kernel, sum int, c splitK) {
	p := l.newSpec("scan", shader.Scan)
	p.describe(k, nil, sum)
	rows := k.Extent(kernel.Row)
	split, perPart, count := p.describeSplit(c), newDivisor(rows, p.param), p.param(rows*c.parts)

	size := l.groupSize(true)
	p.dispatch(size, ceilDiv(rows*c.parts, size), p.work(), func(e *emitter) {
		task, valid := e.claim(e.Global(), count)
		task, start, end := e.enterPart(split, task, perPart)
		row := e.frame(point{kernel.Row: e.place(kernel.Row, task)})
		v := &k.Values[sum]
		e.Fold(start, end, 1, []value{e.Zero(arith.Type(v.DType))}, func(i value, total []value) []value {
			frames := row.along(kernel.K, e.run(kernel.K, i, 1, value{}))
			total[0] = e.apply(ir.Add, total[0], frames[0].value(v.Args[0]))
			frames[0].values[sum] = total[0]
			e.store(frames, kernel.K, valid, allStores)
			return total
		})
	})
}
