package vkshaders

import (
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/vkshaders/internal/arith"
)

// A GEMV does so little with each weight that finding its address could cost as much.
// So an operand that is read straight from memory has its addresses as a splitIndex.

// atK returns the point at a place along a side, and at an index along K.
func (m *gemvLane) atK(side int, at place, k value) point {
	return m.batch.with(m.sides[side], at).with(kernel.K, m.place(kernel.K, k))
}

// isFlat reports whether K is one dimension, so that addresses are linear in its index.
func (m *gemvLane) isFlat() bool { return m.axes[kernel.K].end-m.axes[kernel.K].first == 1 }

// hoist emits before a loop the parts of packed weights' addresses that do not change in it,
// which Mesa would compute at every turn. The builder reuses them, and the driver drops any others.
func (m *gemvLane) hoist(columns []place, first value) {
	f := m.operands[inner]
	if !f.isPacked() {
		return
	}
	for _, at := range columns {
		index := splitIndex{m.indexAt(f.blocks, m.atK(inner, at, first)), m.Uint(0)}
		readRun(f.blocks.format, index, m.step, func(_, width int, _ value) value { return m.Zero(wordsType(width)) })
	}
}

// runAt loads the run at k of an operand whose blocks run along K.
func (m *gemvLane) runAt(side int, at place, k splitIndex) packedRun {
	q := m.operands[side].blocks
	if !m.isFlat() || m.team*m.step < q.format.Block {
		k = splitIndex{k.base.Add(k.ahead), m.Uint(0)}
	}
	return m.loadRun(q.weights, splitIndex{m.indexAt(q, m.atK(side, at, k.base)), k.ahead}, m.step)
}

// request emits the loads of an operand's run at k ahead of their uses, so that they are in
// flight together. Compilers move a load up only as far as costs them no register.
func (m *gemvLane) request(side int, places []place, k splitIndex) {
	if m.operands[side].isPacked() {
		for _, at := range places {
			m.runAt(side, at, k)
		}
	} else if m.reader(side, places, k) != nil {
		for first := 0; first < m.step; first += 4 {
			m.fourTerms(side, places, k, first)
		}
	}
}

// isPacked reports whether an operand is whole blocks along K, in a format that has a layout.
func (f operand) isPacked() bool { return f.blocks != nil && f.blocks.role == kernel.K }

// fourTerms returns the patch of an operand at some places along its side, and at four
// terms of the run at k. The builder emits only once the loads that such patches share.
func (m *gemvLane) fourTerms(side int, places []place, k splitIndex, first int) []value {
	element := m.reader(side, places, k)
	if element == nil {
		return m.patch(side, places, m.run(kernel.K, k.base.Add(k.ahead).Add(first), 4, value{}))
	}
	elements := make([]value, 4*len(places))
	for i := range elements {
		elements[i] = element(places[i/4], first+i%4)
	}
	return elements
}

// reader returns a function that loads a term of the run at k, or nil if the operand
// is neither packed nor an array that has vec4s.
func (m *gemvLane) reader(side int, places []place, k splitIndex) func(at place, term int) value {
	f := m.operands[side]
	if f.isPacked() {
		return func(at place, term int) value { return m.runAt(side, at, k).float(term) }
	}
	source, dtype := f.value, m.k.Values[f.value].DType
	if v := &m.k.Values[source]; v.Op == ir.Cast {
		source = v.Args[0]
	}
	a, load := &m.nodes[source].access, &m.k.Values[source]
	if load.Op != ir.Load || len(a.bounds) > 0 || a.dynamic >= 0 && m.k.MatrixIndex(&load.Access) == nil || !m.isFlat() {
		return nil
	}
	size := a.dtype.Size()
	vec4At := func(at place, k value) value {
		pt := m.atK(side, at, k)
		return m.frame(pt).address(a, pt).Shr(2)
	}
	component := func(index value, i int) value {
		words := m.read(a.buffer, wordsType(size), index)
		if a.dtype == ir.BFloat16 && dtype == ir.Float32 && i%2 == 1 {
			return words.At(i / 2).And(uint32(0xffff0000)).AsFloat() // compilers would shift it down and up again
		}
		return arith.Cast(arith.FromBits(a.dtype, field(words.At(i*size/4), size, m.Uint(i))), a.dtype, dtype)
	}
	switch {
	case a.vec4[kernel.K] && side == outer && m.tile[outer] >= tall: // all invocations have the same rows
		return func(at place, term int) value {
			return component(k.base.Shr(2).Add(vec4At(at, k.ahead).Add(term/4)), term%4)
		}
	case a.vec4[kernel.K]:
		return func(at place, term int) value {
			return component(vec4At(at, k.base).Add(k.ahead.Shr(2).Add(term/4)), term%4)
		}
	case a.vec4[m.sides[side]] && places[0].vector != nil:
		stride := m.num(a.index.strides[m.axes[kernel.K].first]).SignedShr(2)
		return func(at place, term int) value {
			i := at.lane
			at.lane = 0
			return component(vec4At(at, k.base).Add(k.ahead.Add(term).MulAdd(stride, i/4)), i%4)
		}
	}
	return nil
}
