package spirv

import (
	"maps"
	"slices"
)

func (b *Builder) label(id uint32) {
	b.body.add(opLabel, id)
	b.block = id
}

// nested emits a block that starts at a label and then branches to next. It
// returns the label of the block that holds that branch.
func (b *Builder) nested(label, next uint32, body func()) uint32 {
	mark := len(b.history)
	b.label(label)
	body()
	b.body.add(opBranch, next)
	for _, key := range b.history[mark:] {
		delete(b.computed, key)
	}
	b.history = b.history[:mark]
	return b.block
}

// If runs then where cond is true. Values made inside are not usable after.
func (b *Builder) If(cond Value, then func()) {
	b.Update(cond, nil, func() []Value {
		then()
		return nil
	})
}

// Case is as If, for a body that is a shader of its own: the parameters that it
// asks for are loaded as it starts, and take no registers elsewhere. It may not
// be used inside another block.
func (b *Builder) Case(cond Value, body func()) {
	b.If(cond, func() {
		prologue, before, early := b.prologue, b.body, b.early
		b.prologue, b.body, b.early = nil, nil, maps.Clone(early)
		body()
		b.prologue, b.body, b.early = prologue, slices.Concat(before, b.prologue, b.body), early
	})
}

// Update returns the results of then where cond is true. Elsewhere it does not
// run then, and returns old.
func (b *Builder) Update(cond Value, old []Value, then func() []Value) []Value {
	return b.choose(cond, then, func(i int, _ Type) Value { return old[i] })
}

// OrZeros is as Update, with zeros for however many results then has.
func (b *Builder) OrZeros(cond Value, then func() []Value) []Value {
	return b.choose(cond, then, func(_ int, t Type) Value {
		id := b.once(identify(opConstantNull, uint32(t)), func() uint32 { return b.result(&b.globals, opConstantNull, b.typeID(t)) })
		return Value{b: b, typ: t, id: id}
	})
}

func (b *Builder) choose(cond Value, then func() []Value, otherwise func(i int, t Type) Value) []Value {
	if cond.is(1) {
		return then()
	}
	from, inside, merge := b.block, b.id(), b.id()
	b.body.add(opSelectionMerge, merge, 0)
	b.body.add(opBranchConditional, b.as(Bool, cond).id, inside, merge)
	var fresh []Value
	last := b.nested(inside, merge, func() { fresh = then() })
	b.label(merge)
	merged := make([]Value, len(fresh))
	for i, v := range fresh {
		merged[i] = b.effect(opPhi, v.typ, b.as(v.typ, otherwise(i, v.typ)).id, from, v.id, last)
	}
	return merged
}

// For runs body for i = start, start+step, ... while i < end, unsigned.
func (b *Builder) For(start, end, step Operand, body func(i Value)) {
	b.Fold(start, end, step, nil, func(i Value, _ []Value) []Value {
		body(i)
		return nil
	})
}

// Fold is as For, but each iteration turns one state into the next. It returns
// the last state. The body may change the slice that it is given.
func (b *Builder) Fold(start, end, step Operand, state []Value, body func(i Value, state []Value) []Value) []Value {
	initial := append([]Value{b.as(Uint, start)}, state...)
	from, header, inside, again, merge := b.block, b.id(), b.id(), b.id(), b.id()
	b.body.add(opBranch, header)
	b.label(header)

	// Each phi has a hole for the value that the body has yet to compute.
	current, holes := make([]Value, len(initial)), make([]int, len(initial))
	for i, v := range initial {
		current[i] = b.effect(opPhi, v.typ, v.id, from, 0, again)
		holes[i] = len(b.body) - 2
	}
	more := current[0].Less(end)
	b.body.add(opLoopMerge, merge, again, 0)
	b.body.add(opBranchConditional, more.id, inside, merge)
	b.nested(inside, again, func() {
		next := body(current[0], append([]Value(nil), current[1:]...))
		for i, v := range append([]Value{current[0].Add(step)}, next...) {
			b.body[holes[i]] = b.as(current[i].typ, v).id
		}
	})
	b.label(again)
	b.body.add(opBranch, header)
	b.label(merge)
	return current[1:]
}

// Barrier waits for the whole workgroup, and makes its writes to shared memory
// visible. Every invocation must reach it.
func (b *Builder) Barrier() {
	scope := b.Uint(scopeWorkgroup).id
	b.body.add(opControlBarrier, scope, scope, b.Uint(memorySemanticsAcquireRelease|memorySemanticsWorkgroupMemory).id)
}
