package vkshaders

import (
	"math"
	"slices"

	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/vkshaders/internal/spirv"
	"github.com/reprise/reprise/vkshaders/shader"
)

// sweep is the shape of a pass of attention. A workgroup owns a block of rows,
// either keys or the queries of all the heads that share them, and keeps their
// sums in registers. It walks the other kind, the columns, and no score is ever
// stored. All its numbers are powers of two, but for a walker's step.
type sweep struct {
	rows  int // of a workgroup
	held  int // rows of an invocation
	lanes int // invocations that share those, each with every lanes-th quad of their vectors
	step  int // columns
	depth int // for a tiler: the quads of each vector that are staged at a time
}

// teams returns the number of sets of lanes in a workgroup.
func (s sweep) teams() int { return s.rows / s.held }

func (s sweep) size() int { return s.teams() * s.lanes }

// view is a kernel.View in a program's numbers.
type view struct {
	buffer  *buffer
	offset  num
	strides [4]num
	aligned bool // every row starts at a multiple of 4
	written bool
}

// sweepProgram describes a pass of attention.
type sweepProgram struct {
	*shaderSpec
	sweep
	spec  *kernel.AttentionSpec
	views map[*kernel.View]view

	groups                          int
	tasks, owned, queryRows         num
	queries, keys, scaleBits        num
	outStep, sumStep                num     // from one part's Out and LogSumExp to the next's
	parts, blocks, keyHeads, shared divisor // shared is the heads for each key head
}

// describeSweep describes a pass with the given rows for each key head. Besides
// the inputs of attention, it uses the views that are listed.
func (p *shaderSpec) describeSweep(a *kernel.AttentionSpec, s sweep, rows, parts int, read, written []*kernel.View) *sweepProgram {
	inputs, _ := a.Views(kernel.Attention)
	all := slices.Concat(inputs, read, written)
	for i, v := range all {
		p.useAll(v.Operand, i >= len(all)-len(written))
	}
	p.bind()
	p.fixed(s.rows, s.held, s.lanes, s.step, s.depth, a.Width, a.ValueWidth)
	p.flag(a.Causal)
	p.flag(a.Masked)

	blocks := ceilDiv(rows, s.rows)
	d := &sweepProgram{shaderSpec: p, sweep: s, spec: a, views: make(map[*kernel.View]view, len(all))}
	d.groups = a.Batch * a.KeyHeads * blocks * parts
	d.tasks, d.owned, d.queryRows = p.param(d.groups), p.param(rows), p.param(a.Queries*a.Heads/a.KeyHeads)
	d.queries, d.keys, d.scaleBits = p.param(a.Queries), p.param(a.Keys), p.num(int(math.Float32bits(a.Scale)))
	d.parts, d.blocks = newDivisor(parts, p.param), newDivisor(blocks, p.param)
	d.keyHeads, d.shared = newDivisor(a.KeyHeads, p.param), newDivisor(a.Heads/a.KeyHeads, p.num)
	p.fixed(len(read), len(written))
	number := p.param // so that other lengths share the code
	if p.l.preference().registers.scarce {
		number = p.num
	}
	for _, v := range all {
		w := view{buffer: p.buffer(v.Operand), offset: number(v.Offset), written: slices.Contains(written, v)}
		p.fixed(w.buffer.binding)
		for i, stride := range v.Strides {
			w.strides[i] = number(stride)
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

	batch, keyHead value
	firstRow       value
	needed         value // the workgroup is not a surplus one
	team, lane     value
	keyLen, offset value // of this batch, clamped
	scale          value
}

// passes is the code of attention for one kind of device.
type passes interface {
	// attend keeps, for each query, the greatest score so far, and the sums of the
	// weights and of the weighted values relative to it.
	attend()

	// The gradients compute the weights again from the saved log-sum-exp. If the
	// means are written, queryGrad computes them.
	queryGrad(means *kernel.View)
	keyGrad(means *kernel.View)
}

// dispatch ends a pass that makes so many multiply-adds for each query and each
// key that it sees.
func (d *sweepProgram) dispatch(terms int, body func(passes)) {
	a := d.spec
	pairs := int64(a.Batch*a.Heads*a.Queries) * int64(a.Keys)
	if a.Causal && a.Queries == a.Keys {
		pairs /= 2
	}
	d.mayDoLess, d.pressure = a.Queries < a.Keys, shader.HighPressure
	d.shaderSpec.dispatch(d.size(), d.groups, 2*pairs*int64(terms), func(e *emitter) {
		w := &sweeper{emitter: e, sweep: d.sweep, spec: a, d: d, scale: e.num(d.scaleBits).AsFloat()}
		var task, block value
		task, w.needed = e.claim(e.Group(), d.tasks)
		task, e.part = e.divMod(task, d.parts)
		task, block = e.divMod(task, d.blocks)
		w.batch, w.keyHead = e.divMod(task, d.keyHeads)
		w.firstRow, w.team, w.lane = block.Mul(d.rows), e.Local().Shr(log2(d.lanes)), e.Local().And(d.lanes-1)

		zero, keys := e.Uint(0), e.num(d.keys)
		w.keyLen = w.loadScalar(&a.KeyLen, zero, zero).SignedMax(0).SignedMin(keys)
		w.offset = w.loadScalar(&a.QueryOffset, zero, zero).SignedMax(zero.Sub(e.num(d.queries))).SignedMin(keys)
		if d.l.Software {
			body(newWalker(w))
		} else {
			body(newTiler(w))
		}
	})
}

func (w *sweeper) writes(v *kernel.View) bool { return w.d.views[v].written }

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
	if !w.l.Software {
		length = length.Add(w.step - 1).And(-w.step) // whole tiles
	}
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
