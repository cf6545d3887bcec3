package vkshaders

import (
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/vkshaders/internal/arith"
	"github.com/reprise/reprise/vkshaders/internal/spirv"
	"github.com/reprise/reprise/vkshaders/shader"
)

// TopK is a bitonic selection. A workgroup loads a segment of a long row, or several
// short rows, into shared memory as a sort's records. It merges sorted runs in pairs, as
// bitonic sort does, until they hold k records, rounded up to a power of two. From then
// on a merge keeps only the better half, so each level has half the work of the one before.
// What is left of a long row's segments goes to scratch memory, as the row of another pass.
//
// No two of a row's records are equal, so every network gives the order of a stable sort.

// selectedWords is the shared memory of a workgroup: half of what every device has.
const selectedWords = 2048

// mostSelected is the largest k for which a pass shortens a row at least fourfold.
func (r records) mostSelected() int { return selectedWords / r.words / 4 }

// before orders records by key, and then by index.
func (r records) before(x, y value) value {
	return arith.Below(r.key(x), r.key(y)).Or(arith.Below(r.key(y), r.key(x)).Not().And(x.At(0).Less(y.At(0))))
}

// noRegion stands for the kernel's own values or stores, as a pass's source or destination.
const noRegion = -1

// topK lowers a Sort kernel whose op is TopK.
func (l *lowering) topK(k *kernel.Kernel, r records) {
	segment, length, from := selectedWords/r.words, k.Extent(kernel.K), noRegion
	for length > segment {
		left := ceilDiv(length, segment) * k.Extent(kernel.Col)
		to := l.scratch(k.Extent(kernel.Row) * left * r.words * 4)
		l.selectPass(k, r, length, from, to)
		length, from = left, to
	}
	l.selectPass(k, r, length, from, noRegion)
}

// selectPass keeps the first k records of each segment of rows of some length.
func (l *lowering) selectPass(k *kernel.Kernel, r records, length, from, to int) {
	p := l.newSpec("select", shader.Select)
	p.fixed(r.words)
	result, keep := len(k.Values)-1, k.Extent(kernel.Col)
	keys, pass := k.Values[result].Args[0], derive(k, kernel.Sort)
	pass.Values[result] = kernel.Value{Op: opPart, DType: ir.Int32} // a stand-in, which needs no keys
	var in, out *buffer
	var roots []int
	if p.flag(from == noRegion) {
		roots = []int{keys}
	} else {
		in = p.useAll(from, false)
	}
	if p.flag(to == noRegion) {
		pass.Stores = slices.Clone(k.Stores)
	} else {
		out = p.useAll(to, true)
	}
	p.describe(pass, nil, roots...)

	// A workgroup has one segment, or as many as its shared memory and its invocations suit.
	size, segment := l.fit(256), min(ceilPow2(length), selectedWords/r.words)
	held := max(segment, 2*size)
	if l.Software {
		size = l.fit(16)
	}
	perRow := ceilDiv(length, segment)
	segments := k.Extent(kernel.Row) * perRow
	rowLength, count, rowOf := p.param(length), p.param(segments), newDivisor(perRow, p.param)
	heldRecords, levels, runBits, kept := p.param(held), p.param(log2(segment)), p.param(log2(ceilPow2(keep))), newDivisor(keep, p.param)
	steps := log2(ceilPow2(keep)) + 2
	operations := int64(segments) * int64(segment) * int64(p.cost+4*steps*steps)

	p.dispatch(size, ceilDiv(segments, held/segment), operations, func(e *emitter) {
		slots := e.Shared(wordsType(r.words), selectedWords/r.words)
		held, levels, length := e.num(heldRecords), e.num(levels), e.num(rowLength)
		firstSegment := e.Group().Mul(held.Shr(levels))

		e.For(e.Local(), held, size, func(slot value) {
			own := slot.Shr(levels)
			task, _ := e.claim(firstSegment.Add(own), count)
			row, part := e.divMod(task, rowOf)
			i, inside := e.claim(part.Shl(levels).Add(slot.Sub(own.Shl(levels))), rowLength)
			var record value
			if in == nil {
				record = r.join(i, e.sortKey(keys, row, i, true))
			} else {
				record = e.read(in, wordsType(r.words), row.MulAdd(length, i))
			}
			// Padding has an index that no element has, so it follows even the least key.
			slots.Store(slot, inside.Select(record, spirv.Vector(repeat(e.Uint(-1), r.words)...)))
		})
		e.Barrier()
		e.bitonicSelect(r, slots, held, levels, e.num(runBits))

		e.For(e.Local(), held.Shr(levels).Mul(e.num(kept.value)), size, func(i value) {
			own, place := e.divMod(i, kept)
			task, valid := e.claim(firstSegment.Add(own), count)
			record := slots.Load(own.Shl(levels).Add(place))
			if out != nil {
				e.If(valid, func() { e.write(out, task.MulAdd(e.num(kept.value), place), record) })
				return
			}
			f := e.frame(point{kernel.Row: e.place(kernel.Row, task), kernel.Col: e.place(kernel.Col, place), kernel.K: e.place(kernel.K, e.Uint(0))})
			f.values[result] = record.At(0)
			e.store([]*frame{f}, kernel.Col, valid, allStores)
		})
	})
}

// bitonicSelect leaves the first 2^runBits records of each segment of 2^levels at its
// start, in order. The slots hold so many records in all.
func (e *emitter) bitonicSelect(r records, slots spirv.Array, held, levels, runBits value) {
	one := e.Uint(1)
	e.For(0, levels, 1, func(level value) {
		// Runs that start 2^level apart are merged in blocks of two.
		blockBits := level.Add(1)
		// step compares and exchanges 2^bits pairs of slots in each block.
		step := func(bits value, pair func(i value) (low, high value)) {
			e.For(e.Local(), held.Shr(blockBits).Shl(bits), e.GroupSize(), func(task value) {
				block := task.Shr(bits)
				low, high := pair(task.Sub(block.Shl(bits)))
				low, high = low.Add(block.Shl(blockBits)), high.Add(block.Shl(blockBits))
				x, y := slots.Load(low), slots.Load(high)
				e.If(r.before(y, x), func() {
					slots.Store(low, y)
					slots.Store(high, x)
				})
			})
			e.Barrier()
		}

		// Pairing one run with the other's reverse puts the better half in the first. Each
		// half is then bitonic, and steps of halving distance sort those that are kept.
		bits := level.Min(runBits)
		step(bits, func(i value) (_, _ value) { return i, one.Shl(level).Add(one.Shl(bits)).Sub(1).Sub(i) })
		e.For(0, bits, 1, func(done value) {
			distance := one.Shl(bits.Sub(1).Sub(done))
			step(blockBits.Min(runBits).Sub(1), func(i value) (_, _ value) {
				low := i.Add(i.And(distance.Sub(1).Not()))
				return low, low.Add(distance)
			})
		})
	})
}
