package vkshaders

import (
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/vkshaders/internal/arith"
	"github.com/reprise/reprise/vkshaders/internal/spirv"
	"github.com/reprise/reprise/vkshaders/shader"
)

// A scatter-add uses no atomics. Every element of the table has one invocation, its
// owner, which adds the updates that fall to it in the order of K. The work follows
// the number of updates, not the size of the table.
//
// Ordinarily one invocation owns a whole row. Where rows are too few to fill a GPU:
//   - If updates far outnumber elements, as in a histogram, K is split, each part
//     has a private table, and the tables are then summed. This alone changes the
//     order of additions, so it depends on nothing but sizes.
//   - If rows all have the same indices, as in an embedding's gradient, or are very
//     few, the updates are sorted by index, and each element has its own owner.
//   - Otherwise a row has several owners, which share out its elements by the low
//     bits of their index.

const (
	// rankedUpdates is the most updates that are put in order at once. That takes
	// time as their square, so a fixed number keeps the whole linear.
	rankedUpdates = 1 << 12

	// maxRankedRows is the most rows that are each worth sorting by themselves.
	maxRankedRows = 8

	// A row has at most maxOwners, and a GPU is busy with enoughOwners in all.
	maxOwners    = 256
	enoughOwners = 1 << 15

	// maxPrivateElements bounds the scratch memory of a scatter's private tables.
	maxPrivateElements = 1 << 24
)

func (l *lowering) scatter(k *kernel.Kernel, whole extents) {
	rows, kLen, s := k.Extent(kernel.Row), k.Extent(kernel.K), &k.Stores[0]
	if l.Plain || s.Dynamic.Limit == 0 || k.Moves(s.Index, kernel.K) {
		l.scatterByOwner(k, 1, splitK{1, kLen})
		return
	}
	if c := privateSplit(whole, s.Dynamic.Limit); c.parts > 1 {
		l.scatterPrivately(k, whole, c)
		return
	}
	owners, lists := l.ownersFor(rows, s.Dynamic.Limit), 1
	if k.Varying(kernel.Row)[s.Dynamic.Value] {
		lists = rows
	}
	if owners > 1 && (lists == 1 && rows >= 32 && kLen >= 256 || lists <= maxRankedRows && kLen >= 1024) {
		sorted := l.scratch(8 * lists * min(kLen, rankedUpdates))
		for from := 0; from < kLen; from += rankedUpdates {
			n := min(rankedUpdates, kLen-from)
			l.rankUpdates(k, sorted, lists, from, n)
			l.addSorted(k, sorted, lists, n)
		}
		return
	}
	l.scatterByOwner(k, owners, splitK{1, kLen})
}

// ownersFor returns how many invocations share each of some tables.
func (l *lowering) ownersFor(tables, elements int) int {
	if l.Software {
		return 1
	}
	return min(ceilPow2(ceilDiv(enoughOwners, tables)), ceilPow2(elements), maxOwners)
}

// privateSplit returns the parts of K that have private tables, each row of
// which has so many elements. A part has at least as many updates as that, so the
// tables cost no more than the updates do.
func privateSplit(whole extents, elements int) splitK {
	const shortest, fewest = 256, 16
	rows, kLen := whole[kernel.Row], whole[kernel.K]
	parts := min(kLen/max(elements, shortest), maxPrivateElements/rows/elements, ceilDiv(enoughOwners, rows))
	if kLen <= maxLoop || parts < fewest || rows*min(elements, maxOwners) >= enoughOwners/4 {
		return splitK{1, kLen}
	}
	return splitEvery(kLen, ceilDiv(kLen, parts))
}

// scatterPrivately clears a table for each part, scatters each part into its
// own, and adds their sum to the real one.
func (l *lowering) scatterPrivately(k *kernel.Kernel, whole extents, c splitK) {
	s := k.Stores[0]
	rows, elements, dt := k.Extent(kernel.Row), s.Dynamic.Limit, k.Values[s.Value].DType
	tables := l.scratch(c.parts * rows * elements * dt.Size())
	l.helperMap(&kernel.Kernel{
		Dims:   []kernel.Dim{{Size: c.parts * rows * elements, Role: kernel.Row}},
		Values: []kernel.Value{{Op: ir.Const, DType: dt}},
		Stores: []kernel.Store{{Access: kernel.Access{Operand: tables, Index: kernel.Affine{Strides: []int{1}}}}},
	})

	private := derive(k, kernel.Scatter)
	private.Stores = []kernel.Store{{Value: s.Value, Access: kernel.Access{
		Operand: tables, Index: packed(k, 0, elements), Dynamic: kernel.Dynamic{Value: s.Dynamic.Value, Stride: 1, Limit: elements},
	}}}
	l.scatterByOwner(private, l.ownersFor(rows*c.parts, elements), c)

	rowDims, _ := dimsOf(k, kernel.K)
	sum := &kernel.Kernel{Kind: kernel.Reduce, Dims: slices.Concat(
		k.Dims[:rowDims], []kernel.Dim{{Size: elements, Role: kernel.Row}, {Size: c.parts, Role: kernel.K}})}
	each := kernel.Access{Operand: tables, Index: packed(sum, 0, 1)}
	each.Index.Strides[rowDims+1] = rows * elements
	table := kernel.Access{Operand: s.Operand, Index: kernel.Affine{
		Offset: s.Index.Offset, Strides: slices.Concat(s.Index.Strides[:rowDims], []int{s.Dynamic.Stride, 0}),
	}}
	sum.Values = []kernel.Value{
		{Op: ir.Load, DType: dt, Access: each},
		{Op: ir.ReduceSum, DType: dt, Args: []int{0}},
		{Op: ir.Load, DType: dt, Access: table},
		{Op: ir.Add, DType: dt, Args: []int{2, 1}},
	}
	sum.Stores = []kernel.Store{{Value: 3, Access: table}}
	l.reduce(sum, extents{1, whole[kernel.Row] * elements, 1, c.parts})
}

// scatterByOwner has each owner look at every update of its row and part. The
// tables of several parts lie one after another.
func (l *lowering) scatterByOwner(k *kernel.Kernel, owners int, c splitK) {
	length := min(c.length, k.Extent(kernel.K))
	for from := 0; from < length; from += maxLoop {
		l.scatterPass(k, owners, c, from, min(from+maxLoop, length))
	}
}

// scatterPass takes the updates from one place to before another within each part.
func (l *lowering) scatterPass(k *kernel.Kernel, owners int, c splitK, from, to int) {
	p := l.newSpec("scatter", shader.Scatter)
	rows, s := k.Extent(kernel.Row), &k.Stores[0]
	if c.parts > 1 {
		p.family = shader.PrivateScatter
		p.useAll(s.Operand, true)
	}
	p.describe(k, nil)
	split, tasks := p.describeSplit(c), rows*owners*c.parts
	perOwner, perPart := newDivisor(rows, p.param), newDivisor(rows*owners, p.param)
	count, mask, tableLen := p.param(tasks), p.param(owners-1), p.param(rows*s.Dynamic.Limit)
	first, last := p.param(from), p.param(to)
	p.touches = int64(rows*c.parts) * int64(to-from)

	size := l.groupSize(true)
	p.dispatch(size, ceilDiv(tasks, size), int64(tasks)*int64(to-from)*int64(p.cost+1), func(e *emitter) {
		task, valid := e.claim(e.Global(), count)
		task, start, end := e.enterPart(split, task, perPart)
		owner, row := e.divMod(task, perOwner)
		pt, a := point{kernel.Row: e.place(kernel.Row, row)}, &e.stores[0]
		e.For(start.Add(e.num(first)), start.Add(e.num(last)).Min(end), 1, func(i value) {
			f := e.frame(pt.with(kernel.K, e.place(kernel.K, i)))
			mine := valid
			if a.dynamic >= 0 {
				mine = mine.And(f.dynamicIndex(a).And(e.num(mask)).Equal(owner))
			}
			e.If(mine, func() {
				at := f.address(a, f.pt)
				if split.several {
					at = e.part.MulAdd(e.num(tableLen), at)
				}
				old := arith.FromBits(a.dtype, e.element(a.buffer, a.dtype.Size(), at))
				e.write(a.buffer, at, arith.ToBits(e.apply(ir.Add, old, f.value(s.Value))))
			})
		})
	})
}

// rankUpdates sorts n updates by index, stably: a workgroup finds the place of one
// by counting those that come before it. At that place it records the update's
// number along K and, if it is the first with its index, how many have that.
// There is a list for each row, or one for them all.
func (l *lowering) rankUpdates(k *kernel.Kernel, sorted, lists, from, n int) {
	p := l.newSpec("rank", shader.SortedScatter)
	out, index := p.useAll(sorted, true), k.Stores[0].Dynamic
	p.describe(derive(k, kernel.Sort), nil, index.Value)
	last, start, count := p.param(index.Limit-1), p.param(from), p.param(n)
	tasks, perList := p.param(lists*n), newDivisor(n, p.param)
	p.touches = int64(lists * n)
	subgroups, size := p.flag(l.Subgroups), l.groupSize(true)

	p.dispatch(size, lists*n, int64(lists*n)*int64(n)*int64(p.cost+4), func(e *emitter) {
		task, valid := e.claim(e.Group(), tasks)
		list, task := e.divMod(task, perList)
		pt := point{kernel.Row: e.place(kernel.Row, list)}
		indexOf := func(i value) value {
			f := e.frame(pt.with(kernel.K, e.place(kernel.K, e.num(start).Add(i))))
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
			e.write(out, list.MulAdd(e.num(count), lower.Add(earlier)), spirv.Vector(e.num(start).Add(task), earlier.Equal(0).Select(equal, 0)))
		})
	})
}

// addSorted has an invocation for each row at each sorted update. Those at the
// first of an index add all that have it.
func (l *lowering) addSorted(k *kernel.Kernel, sorted, lists, n int) {
	p := l.newSpec("segments", shader.SortedScatter)
	in := p.useAll(sorted, false)
	p.describe(k, nil)
	rows := k.Extent(kernel.Row)
	perUpdate, count := newDivisor(rows, p.param), p.param(rows*n)
	listStep := p.param(min(lists-1, 1) * n)
	p.touches = int64(rows) * int64(n)
	p.latency = n // if all have one index

	size := l.groupSize(true)
	p.dispatch(size, ceilDiv(rows*n, size), int64(rows)*int64(n)*int64(p.cost+4), func(e *emitter) {
		task, valid := e.claim(e.Global(), count)
		first, row := e.divMod(task, perUpdate)
		first = row.MulAdd(e.num(listStep), first)
		pt, a := point{kernel.Row: e.place(kernel.Row, row)}, &e.stores[0]
		update := func(at value) *frame {
			return e.frame(pt.with(kernel.K, e.place(kernel.K, e.read(in, spirv.Uint2, at).At(0))))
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
