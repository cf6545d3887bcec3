package vkshaders

import (
	"math"
	"slices"

	"github.com/reprise/reprise/internal/kernel"
	"github.com/reprise/reprise/vkshaders/internal/spirv"
)

// sweep is the shape of a pass of attention. A workgroup owns a block of rows,
// either keys or the queries of all the heads that share them, and holds their
// vectors in registers. It walks the other kind a few at a time, and no score
// is ever stored.
type sweep struct {
	rows   int // of a workgroup
	slices int // invocations that share a row, each with every slices-th quad of its vectors
	step   int
}

func (l *lowering) chooseSweep(a *kernel.AttentionSpec, rows int, backward bool) sweep {
	// An invocation should hold about share elements of a vector, and visit
	// about unrolled in one step.
	size, share, unrolled := l.fit(64), 32, 128
	if backward {
		share, unrolled = 16, 64
	}
	if l.Software {
		size, share, unrolled = l.fit(max(l.SubgroupSize, 4)), 128, unrolled/4
	}
	width, n := max(a.Width, a.ValueWidth), 1
	for n < min(size, 16) && a.Width%(8*n) == 0 && a.ValueWidth%(8*n) == 0 {
		// Invocations that have no row of their own may as well help another's.
		idle := !l.Software && rows <= 8
		if width <= share*n && !idle {
			break
		}
		n *= 2
	}
	return sweep{rows: size / n, slices: n, step: min(max(unrolled*n/width, 1), 4)}
}

// view is a kernel.View in a program's numbers.
type view struct {
	buffer  *buffer
	offset  num
	strides [4]num
	aligned bool // every row starts at a multiple of 4
}

// sweepProgram describes a pass of attention.
type sweepProgram struct {
	*program
	sweep
	spec  *kernel.AttentionSpec
	views map[*kernel.View]view

	groups                          int
	tasks, owned, queryRows         num
	queries, keys, scaleBits        num
	parts, blocks, keyHeads, shared divisor // shared is the heads for each key head
}

// describeSweep describes a pass with the given rows for each key head. Besides
// the inputs of attention, it uses the views that are listed.
func (p *program) describeSweep(a *kernel.AttentionSpec, s sweep, rows, parts int, read, written []*kernel.View) *sweepProgram {
	inputs, _ := a.Views(kernel.Attention)
	all := slices.Concat(inputs, read, written)
	for i, v := range all {
		p.useAll(v.Operand, i >= len(all)-len(written))
	}
	p.bind()
	p.fixed(s.rows, s.slices, s.step, a.Width, a.ValueWidth)
	p.flag(a.Causal)
	p.flag(a.Masked)

	blocks := ceilDiv(rows, s.rows)
	d := &sweepProgram{program: p, sweep: s, spec: a, views: make(map[*kernel.View]view, len(all))}
	d.groups = a.Batch * a.KeyHeads * blocks * parts
	d.tasks, d.owned, d.queryRows = p.param(d.groups), p.param(rows), p.param(a.Queries*a.Heads/a.KeyHeads)
	d.queries, d.keys, d.scaleBits = p.param(a.Queries), p.param(a.Keys), p.num(int(math.Float32bits(a.Scale)))
	d.parts, d.blocks = newDivisor(parts, p.param), newDivisor(blocks, p.param)
	d.keyHeads, d.shared = newDivisor(a.KeyHeads, p.param), newDivisor(a.Heads/a.KeyHeads, p.num)
	for _, v := range all {
		w := view{buffer: p.buffer(v.Operand), offset: p.param(v.Offset)}
		p.fixed(w.buffer.binding)
		for i, stride := range v.Strides {
			w.strides[i] = p.param(stride)
		}
		vectors := v.Strides[3] == 1 && v != &a.Mask
		w.aligned = p.flag(vectors && (v.Offset|v.Strides[0]|v.Strides[1]|v.Strides[2])%4 == 0)
		d.views[v] = w
	}
	return d
}

// sweeper generates a pass of attention.
type sweeper struct {
	*emitter
	sweep
	spec *kernel.AttentionSpec
	d    *sweepProgram

	batch, keyHead  value
	firstRow, row   value // the workgroup's first, and the invocation's own
	slice, valid    value
	keyLen, offset  value // of this batch, clamped
	scale           value
	partialProducts spirv.Array
}

func (d *sweepProgram) dispatch(body func(w *sweeper)) {
	a, size := d.spec, d.rows*d.slices
	work := 4 * int64(a.Batch*a.Heads*a.Queries) * int64(a.Keys) * int64(a.Width+a.ValueWidth)
	d.program.dispatch(size, d.groups, work, func(e *emitter) {
		w := &sweeper{emitter: e, sweep: d.sweep, spec: a, d: d, scale: e.num(d.scaleBits).AsFloat()}
		task, valid := e.claim(e.Group(), d.tasks)
		task, e.part = e.divMod(task, d.parts)
		task, block := e.divMod(task, d.blocks)
		w.batch, w.keyHead = e.divMod(task, d.keyHeads)
		w.firstRow, w.slice = block.Mul(d.rows), e.Local().And(d.slices-1)
		w.row, w.valid = e.claim(w.firstRow.Add(e.Local().Shr(log2(d.slices))), d.owned)
		w.valid = w.valid.And(valid)

		zero, keys := e.Uint(0), e.num(d.keys)
		w.keyLen = w.loadScalar(&a.KeyLen, zero, zero).SignedMax(0).SignedMin(keys)
		w.offset = w.loadScalar(&a.QueryOffset, zero, zero).SignedMax(zero.Sub(e.num(d.queries))).SignedMin(keys)
		if d.slices > 1 {
			w.partialProducts = e.Shared(spirv.Float, 2*d.step*size)
		}
		body(w)
	})
}

// queryOf returns the head and the query of a row. Rows are in order of query.
func (w *sweeper) queryOf(row value) (head, query value) {
	query, head = w.divMod(row, w.d.shared)
	return w.keyHead.MulAdd(w.num(w.d.shared.value), head), query
}

// keysSeen returns the workgroup's part of the keys that its queries may see.
func (w *sweeper) keysSeen() (start, end value) {
	end = w.keyLen
	if w.spec.Causal {
		_, last := w.queryOf(w.firstRow.Add(w.rows).Min(w.num(w.d.owned)).Sub(1))
		end = last.Add(w.offset).Add(1).SignedMax(0).Min(end)
	}
	length, _ := w.divMod(end.Add(w.num(w.d.parts.value)).Sub(1), w.d.parts)
	start = w.part.Mul(length)
	return start, start.Add(length).Min(end)
}

// queriesSeeing returns the rows of queries that may see the workgroup's keys.
func (w *sweeper) queriesSeeing() (start, end value) {
	start = w.Uint(0)
	if w.spec.Causal {
		start = w.firstRow.Sub(w.offset).SignedMax(0).Min(w.num(w.d.queries)).Mul(w.num(w.d.shared.value))
	}
	return start, w.firstRow.Less(w.keyLen).Select(w.num(w.d.queryRows), 0)
}

// keysFrom returns a step's keys, and whether a query sees each. Those from end
// on repeat the last, and are not seen.
func (w *sweeper) keysFrom(first, end, head, query value) (keys, seen []value) {
	for t := range w.step {
		key := first.Add(t).Min(end.Sub(1))
		keys, seen = append(keys, key), append(seen, first.Add(t).Less(end).And(w.sees(head, query, key)))
	}
	return keys, seen
}

func (w *sweeper) sees(head, query, key value) value {
	seen := key.Less(w.keyLen)
	if w.spec.Causal {
		seen = seen.And(key.SignedLess(query.Add(w.offset).Add(1)))
	}
	if w.spec.Masked {
		mask := w.d.views[&w.spec.Mask]
		at := key.MulAdd(w.num(mask.strides[3]), w.address(&w.spec.Mask, head, query))
		seen = seen.And(w.element(mask.buffer, 1, at).Greater(0))
	}
	return seen
}

// acrossSlices sums each of some values over the invocations that share a row.
func (w *sweeper) acrossSlices(values []value) []value {
	if w.slices == 1 {
		return values
	}
	size := w.rows * w.slices
	for i, v := range values {
		w.partialProducts.Store(w.Local().Add(i*size), v)
	}
	w.Barrier()
	sums, first := repeat(w.Float(0), len(values)), w.Local().And(-w.slices)
	for i := range sums {
		for s := range w.slices {
			sums[i] = sums[i].Add(w.partialProducts.Load(first.Add(i*size + s)))
		}
	}
	w.Barrier()
	return sums
}

func (w *sweeper) address(of *kernel.View, head, position value) value {
	v := w.d.views[of]
	at := w.num(v.offset)
	for i, c := range []value{w.batch, head, position} {
		at = c.MulAdd(w.num(v.strides[i]), at)
	}
	return at
}

func (w *sweeper) loadScalar(of *kernel.View, head, position value) value {
	return w.read(w.d.views[of].buffer, spirv.Uint, w.address(of, head, position))
}

func (w *sweeper) storeScalar(of *kernel.View, at, x value) {
	w.If(w.valid.And(w.slice.Equal(0)), func() { w.write(w.d.views[of].buffer, at, x.Bits()) })
}

// eachChunk visits the invocation's n elements of the vector that starts at an
// address, in quads where it can. It gives the first element of each chunk, its
// length, and its index in an array of such chunks.
func (w *sweeper) eachChunk(v view, at value, n int, visit func(first, length int, index value)) {
	at = w.slice.MulAdd(4, at)
	for i := 0; i < n; {
		if v.aligned && i+4 <= n {
			visit(i, 4, at.Shr(2).Add(i/4*w.slices))
			i += 4
		} else {
			visit(i, 1, at.Add(i/4*4*w.slices+i%4))
			i++
		}
	}
}

// loadVector returns the invocation's slice of a vector.
func (w *sweeper) loadVector(of *kernel.View, head, position value, width int) []value {
	v, vector := w.d.views[of], make([]value, width/w.slices)
	w.eachChunk(v, w.address(of, head, position), len(vector), func(first, length int, index value) {
		chunk := w.read(v.buffer, wordsType(length), index)
		for i := range length {
			vector[first+i] = chunk.At(i).AsFloat()
		}
	})
	return vector
}

func (w *sweeper) storeVector(of *kernel.View, at value, vector []value) {
	v := w.d.views[of]
	w.If(w.valid, func() {
		w.eachChunk(v, at, len(vector), func(first, length int, index value) {
			words := make([]value, length)
			for i := range words {
				words[i] = vector[first+i].Bits()
			}
			w.write(v.buffer, index, spirv.Vector(words...))
		})
	})
}
