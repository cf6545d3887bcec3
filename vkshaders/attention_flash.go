package vkshaders

import (
	"math"
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/vkshaders/internal/arith"
	"github.com/reprise/reprise/vkshaders/internal/spirv"
	"github.com/reprise/reprise/vkshaders/shader"
)

// This file has what all the flash attention templates share. In each pass, a
// workgroup owns a block of rows: keys, or the queries of all the heads that share
// them. It keeps their sums in registers, and steps through the other kind, the
// columns, so no score is ever stored.
//
//	forward         rows are queries; an online softmax over the keys gives Out
//	query gradient  rows are queries; DQ = Σ dS·K, over the keys
//	key gradient    rows are keys; DK = Σ dS·Q and DV = Σ P·DOut, over the queries
//	bias gradient   rows are keys; DBias = Σ dS, over all that shares an element
//
// The gradients compute the weights P again, from the saved log-sum-exp, and
// dS = P·(DOut·V − mean), where a query's mean is Out·DOut. Each pass has two
// variants: registerFlash for software drivers, and tiledFlash for GPUs. Neither
// knows attention's options, which are in attention_scores.go.

// flashConfig is the blocking of a pass. All its numbers are powers of two, but
// for a registerFlash's step.
type flashConfig struct {
	rows  int // of a workgroup
	held  int // rows of an invocation
	lanes int // invocations that work on the same rows, and take a vector's vec4s in turn
	step  int // columns in one iteration

	// For stagedTiles: the vec4s of each vector that are staged at a time, and the
	// columns of weights that each lane passes to the others at a time.
	tileK, passed int

	matrix matrixShares // zero except for matrixTiles
}

// flashGrid says which workgroups a pass has: one for each batch, head, block of
// rows, and part of the columns.
type flashGrid struct{ batch, heads, rows, parts int }

// overQueries returns the grid of a pass whose rows are queries.
func overQueries(a *kernel.AttentionSpec, parts int) flashGrid {
	return flashGrid{a.Batch, a.KeyHeads, queryRows(a), parts}
}

// teams returns the number of sets of lanes in a workgroup.
func (s flashConfig) teams() int { return s.rows / s.held }

func (s flashConfig) size() int { return s.teams() * s.lanes }

func (s flashConfig) spanRows() int {
	if s.onMatrices() {
		return matrixSpan
	}
	return s.rows
}

// view is a kernel.View in a shader's numbers.
type view struct {
	buffer   *buffer
	dtype    ir.DType
	offset   num
	strides  [4]num
	multiple int // at which every row starts: 1, 4, or for 16-bit floats 8
	written  bool
}

// flashSpec describes a pass of attention.
type flashSpec struct {
	*shaderSpec
	flashConfig
	spec  *kernel.AttentionSpec
	views map[*kernel.View]view

	groups                          int
	tasks, owned, queryRows         num
	queries, keys, scaleBits        num
	outStep, sumStep                num     // from one part's Out and LogSumExp to the next's
	parts, blocks, keyHeads, shared divisor // shared is the heads for each key head
	options                         optionNums

	// For the bias's gradient: how many heads of any batch add to an element, and of one batch.
	sharers      num
	sharingHeads divisor
}

// describeFlash describes a pass. Besides the inputs of attention,
// it uses the views that are listed.
func (p *shaderSpec) describeFlash(a *kernel.AttentionSpec, s flashConfig, g flashGrid, read, written []*kernel.View) *flashSpec {
	inputs, _ := a.Views(kernel.Attention)
	all := slices.Concat(inputs, read, written)
	for i, v := range all {
		p.useAll(v.Operand, i >= len(all)-len(written))
	}
	p.bind()
	p.fixed(s.rows, s.held, s.lanes, s.step, s.tileK, s.passed, a.Width, a.ValueWidth)
	p.fixed(s.matrix.shape.M, s.matrix.shape.N, s.matrix.shape.K, s.matrix.shares)
	p.subgroup = s.matrix.subgroup

	blocks := ceilDiv(g.rows, s.rows)
	d := &flashSpec{shaderSpec: p, flashConfig: s, spec: a, views: make(map[*kernel.View]view, len(all))}
	d.groups = g.batch * g.heads * blocks * g.parts
	d.tasks, d.owned, d.queryRows = p.param(d.groups), p.param(g.rows), p.param(queryRows(a))
	d.queries, d.keys, d.scaleBits = p.param(a.Queries), p.param(a.Keys), p.num(int(math.Float32bits(a.Scale)))
	d.parts, d.blocks = newDivisor(g.parts, p.param), newDivisor(blocks, p.param)
	d.keyHeads, d.shared = newDivisor(g.heads, p.param), newDivisor(a.Heads/a.KeyHeads, p.num)
	d.options = p.describeOptions(a)
	p.fixed(len(read), len(written))
	// As parameters, offsets and strides let other lengths share the code. But they take
	// registers, and with those of a bias or of pages there are too many.
	number := p.param
	if p.l.preference().registers.scarce || a.Biased() || a.Paged() {
		number = p.num
	}
	for _, v := range all {
		w := view{buffer: p.buffer(v.Operand), dtype: v.DType, offset: number(v.Offset), written: slices.Contains(written, v)}
		p.fixed(w.buffer.binding, int(v.DType))
		for i, stride := range v.Strides {
			w.strides[i] = number(stride)
		}
		for _, n := range []int{1, 4, 16 / v.DType.Size()} {
			if n == 1 || a.HasVectors(v) && (v.Offset|v.Strides[0]|v.Strides[1]|v.Strides[2])%n == 0 {
				w.multiple = n
			}
		}
		p.fixed(w.multiple)
		d.views[v] = w
	}
	return d
}

// flash generates a pass of attention.
type flash struct {
	*emitter
	flashConfig
	spec *kernel.AttentionSpec
	d    *flashSpec

	batch, keyHead value
	firstRow       value
	needed         value // the workgroup is not a surplus one
	team, lane     value
	scale          value

	// By position, query i of this batch sees the keys from firstKey+i to lastKey+i
	// that are below keyLen. The first two are signed, and set only where they apply.
	firstKey, lastKey, keyLen value

	// The variant's exponential, and what it makes of a weight if a pair is not seen.
	exp    func(x value) value
	ifSeen func(seen, weight value) value
}

// passes is the code of attention for one kind of device.
type passes interface {
	// attend keeps each query's online softmax: the greatest score so far, and the
	// sums of the weights and of the weighted values relative to it.
	attend()

	// If the means are written, queryGrad computes them.
	queryGrad(means *kernel.View)
	keyGrad(means *kernel.View)
	biasGrad(means *kernel.View)
}

// dispatch ends a pass that makes so many multiply-adds for each query and each
// key that it sees.
func (d *flashSpec) dispatch(terms int, body func(passes)) {
	a := d.spec
	d.mayDoLess, d.pressure = a.Queries < a.Keys, shader.HighPressure
	d.shaderSpec.dispatch(d.size(), d.groups, 2*a.Pairs()*int64(terms), func(e *emitter) {
		if shape := d.matrix.shape; d.onMatrices() {
			e.UseMatrices(shape.M, shape.N, shape.K)
		}
		w := &flash{emitter: e, flashConfig: d.flashConfig, spec: a, d: d, scale: e.num(d.scaleBits).AsFloat()}
		var task, block value
		task, w.needed = e.claim(e.Group(), d.tasks)
		task, e.part = e.divMod(task, d.parts)
		task, block = e.divMod(task, d.blocks)
		w.batch, w.keyHead = e.divMod(task, d.keyHeads)
		w.firstRow, w.team, w.lane = block.Mul(d.rows), e.Local().Shr(log2(d.lanes)), e.Local().And(d.lanes-1)
		w.loadSight()
		if d.l.Software {
			body(newRegisterFlash(w))
		} else {
			body(newTiledFlash(w))
		}
	})
}

// span returns the rows that decide which columns the workgroup steps through.
func (w *flash) span() (first value, rows int) { return w.firstRow.And(-w.spanRows()), w.spanRows() }

func (w *flash) writes(v *kernel.View) bool { return w.d.views[v].written }

// queryOf returns the head and the query of a row. Rows are in order of query.
func (w *flash) queryOf(row value) (head, query value) {
	query, head = w.divMod(row, w.d.shared)
	return w.keyHead.MulAdd(w.num(w.d.shared.value), head), query
}

// overSharers is the outer loop of the bias's gradient. The workgroup's batch and
// head are those of DBias, and body is given each head that adds to that, with
// its queries that may see the workgroup's keys. If DBias has a row for each query,
// the workgroup's part is one step of them, and body gets that whole or not at all.
func (w *flash) overSharers(sums []value, body func(head, start, end value, sums []value) []value) []value {
	own := *w
	defer func() { *w = own }()
	return w.Fold(0, w.num(w.d.sharers), 1, sums, func(i value, sums []value) []value {
		batch, head := w.divMod(i, w.d.sharingHeads)
		w.batch, head = own.batch.Add(batch), own.keyHead.Add(head)
		w.keyHead, _ = w.divMod(head, w.d.shared)
		w.loadSight()
		start, end := w.queriesSeeing(num{value: 1}, w.d.queries)
		if w.dBiasHasQueries() {
			first := w.part.Mul(w.step)
			start, end = first, start.Less(first.Add(w.step)).Select(end.Min(first.Add(w.step)), 0)
		}
		return body(head, start, end, sums)
	})
}

func (w *flash) dBiasHasQueries() bool { return w.spec.DBiasShape[2] > 1 }

// address returns the index of a view's element, or of the start of its vector.
// Keys and values may be in pages.
func (w *flash) address(of *kernel.View, head, position value) value {
	v, outer := w.d.views[of], w.batch
	if w.spec.Paged() && (of == &w.spec.K || of == &w.spec.V) {
		outer, position = w.pageOf(position)
	}
	at := w.num(v.offset)
	for i, c := range []value{outer, head, position} {
		at = c.MulAdd(w.num(v.strides[i]), at)
	}
	return at
}

func (w *flash) loadScalar(of *kernel.View, head, position value) value {
	return w.read(w.d.views[of].buffer, spirv.Uint, w.address(of, head, position))
}

// loadFloats views an operand as an array of n floats, 1 or 4, and returns those
// at an index, as the bits of float32s whatever type they are stored in.
func (w *flash) loadFloats(v view, n int, index value) value {
	switch {
	case v.dtype == ir.Float32:
		return w.read(v.buffer, wordsType(n), index)
	case n == 1:
		return arith.Cast(w.element(v.buffer, 2, index), v.dtype, ir.Float32).Bits()
	}
	return widened(w.read(v.buffer, spirv.Uint2, index), v.dtype, 0)
}
