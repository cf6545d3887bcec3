package spirv

// FoldRolled is as Fold, but asks the driver not to unroll the loop.
func (b *Builder) FoldRolled(start, end, step Operand, state []Value, body func(i Value, state []Value) []Value) []Value {
	at := len(b.body)
	state = b.Fold(start, end, step, state, body)
	for b.body[at]&0xffff != opLoopMerge {
		at += int(b.body[at] >> 16)
	}
	b.body[at+3] = loopControlDontUnroll
	return state
}
