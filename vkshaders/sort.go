package vkshaders

import (
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/vkshaders/internal/arith"
	"github.com/reprise/reprise/vkshaders/internal/spirv"
	"github.com/reprise/reprise/vkshaders/shader"
)

// A sort is a stable merge sort of (index, key) records in scratch memory. One dispatch
// sorts short runs, by counting each element's rank. Each further one doubles the runs'
// length by merge path: an invocation bisects to find where its stretch of the result
// starts in both runs, and merges just that stretch. The last copies out the indices.

// sortRun is the length of the runs that a sort starts from, and the number of
// elements that an invocation merges.
const sortRun = 16

// records is the layout of what a sort keeps in scratch memory: for each
// element its index along K, and then its key, which sorts as an unsigned
// integer. A record has two words, or four if the key has two.
type records struct{ words int }

func (r records) join(index, key value) value {
	if r.words == 2 {
		return spirv.Vector(index, key)
	}
	return spirv.Vector(index, index, key.At(0), key.At(1))
}

func (r records) key(record value) value {
	if r.words == 2 {
		return record.At(1)
	}
	return spirv.Vector(record.At(2), record.At(3))
}

// sort lowers a Sort kernel to a stable merge sort, unless it keeps few enough to select them.
func (l *lowering) sort(k *kernel.Kernel, _ extents) {
	rows, kLen, result := k.Extent(kernel.Row), k.Extent(kernel.K), len(k.Values)-1
	keys := k.Values[result].Args[0]
	r := records{k.Values[keys].DType.Size() / 2}
	top := k.Values[result].Op == ir.TopK
	if top && k.Extent(kernel.Col) <= r.mostSelected() {
		l.topK(k, r)
		return
	}
	bytes := rows * kLen * r.words * 4

	sorted := l.scratch(bytes)
	l.sortRuns(k, keys, r, sorted)
	if kLen > sortRun {
		spare := l.scratch(bytes)
		for run := sortRun; run < kLen; run *= 2 {
			l.merge(rows, kLen, run, r, sorted, spare)
			sorted, spare = spare, sorted
		}
	}

	out := derive(k, kernel.Map)
	out.Stores = slices.Clone(k.Stores)
	along := kernel.K
	if top { // which copies only the start of each row
		along, out.Dims = kernel.Col, slices.DeleteFunc(out.Dims, func(d kernel.Dim) bool { return d.Role == kernel.K })
		out.Stores[0].Index.Strides = out.Stores[0].Index.Strides[:len(out.Dims)]
	}
	index, step := kernel.Affine{Strides: make([]int, len(out.Dims))}, r.words
	first, _ := dimsOf(out, along)
	for i, d := range slices.Backward(out.Dims) {
		if i == first-1 {
			step = kLen * r.words
		}
		index.Strides[i], out.Dims[i].Role = step, kernel.Row
		step *= d.Size
	}
	out.Values, out.Stores[0].Value = []kernel.Value{{Op: ir.Load, DType: ir.Int32, Access: kernel.Access{Operand: sorted, Index: index}}}, 0
	l.helperMap(out)
}

// sortKey returns the key of a kernel's value at a row and a position along K.
func (e *emitter) sortKey(v int, row, i value, descending bool) value {
	key := arith.SortKey(e.frame(point{kernel.Row: e.place(kernel.Row, row), kernel.K: e.place(kernel.K, i)}).value(v))
	if descending {
		return e.apply(ir.Xor, key, spirv.Vector(repeat(e.Uint(-1), key.Type().Words())...))
	}
	return key
}

// sortRuns sorts short runs. Each invocation finds the place of one element, by
// counting those of its run that come before it.
func (l *lowering) sortRuns(k *kernel.Kernel, keys int, r records, region int) {
	p := l.newSpec("sort", shader.Sort)
	out := p.useAll(region, true)
	p.describe(derive(k, kernel.Sort), nil, keys)
	descending := p.flag(k.Descending)
	points := k.Extent(kernel.Row) * k.Extent(kernel.K)
	kLen, count := newDivisor(k.Extent(kernel.K), p.param), p.param(points)

	size := l.groupSize(false)
	p.dispatch(size, ceilDiv(points, size), p.work()*sortRun, func(e *emitter) {
		task, valid := e.claim(e.Global(), count)
		row, own := e.divMod(task, kLen)
		key, start := e.sortKey(keys, row, own, descending), own.And(-sortRun)
		end := start.Add(sortRun).Min(e.num(kLen.value))
		at := e.Fold(start, end, 1, []value{task.Sub(own).Add(start)}, func(i value, at []value) []value {
			other := e.sortKey(keys, row, i, descending)
			before := i.Less(own).Select(arith.Below(key, other).Not(), arith.Below(other, key))
			return []value{at[0].Add(before.Select(1, 0))}
		})[0]
		e.If(valid, func() { e.write(out, at, r.join(own, key)) })
	})
}

// merge joins pairs of sorted runs. Each invocation finds, by bisection, how
// much of either run precedes its stretch of the result, and goes on from there.
func (l *lowering) merge(rows, kLen, run int, r records, from, to int) {
	p := l.newSpec("merge", shader.Sort)
	in, out := p.useAll(from, false), p.useAll(to, true)
	p.bind()
	p.fixed(r.words)
	stretches := ceilDiv(kLen, sortRun)
	perRow, count := newDivisor(stretches, p.param), p.param(rows*stretches)
	rowLength, runLength, bisections := p.param(kLen), p.param(run), p.param(log2(run)+1)

	size := l.groupSize(true)
	p.dispatch(size, ceilDiv(rows*stretches, size), int64(rows)*int64(kLen)*20, func(e *emitter) {
		task, valid := e.claim(e.Global(), count)
		row, stretch := e.divMod(task, perRow)
		kLen, run := e.num(rowLength), e.num(runLength)
		record := func(i value) value {
			return e.read(in, wordsType(r.words), row.MulAdd(kLen, i.Min(kLen.Sub(1))))
		}
		inOrder := func(left, right value) value { return arith.Below(r.key(right), r.key(left)).Not() }

		// The runs are [first, middle) and [middle, end). If the left one has been
		// taken up to i, the right one has been up to middle + start − i.
		start := stretch.Mul(sortRun)
		first := start.And(run.Shl(1).Sub(1).Not())
		middle := first.Add(run).Min(kLen)
		end := middle.Add(run).Min(kLen)
		least := start.Sub(end.Sub(middle)).SignedMax(first)
		left := e.Fold(0, e.num(bisections), 1, []value{least, start.Min(middle)}, func(_ value, s []value) []value {
			lo, hi := s[0], s[1]
			i := lo.Add(hi).Shr(1)
			taken := lo.Less(hi).And(inOrder(record(i), record(middle.Add(start).Sub(i).Sub(1))))
			return []value{taken.Select(i.Add(1), lo), taken.Select(hi, i)}
		})[0]

		right := middle.Add(start).Sub(left)
		heads := []value{left, right, record(left), record(right)}
		e.Fold(start, start.Add(sortRun).Min(end), 1, heads, func(at value, s []value) []value {
			i, j, x, y := s[0], s[1], s[2], s[3]
			fromLeft := i.Less(middle).And(j.Equal(end).Or(inOrder(x, y)))
			e.If(valid, func() { e.write(out, row.MulAdd(kLen, at), fromLeft.Select(x, y)) })
			next := fromLeft.Select(i, j).Add(1)
			head := record(next)
			return []value{fromLeft.Select(next, i), fromLeft.Select(j, next), fromLeft.Select(head, x), fromLeft.Select(y, head)}
		})
	})
}
