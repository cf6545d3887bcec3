package spirv

// SubgroupLane returns the number of the invocation in its subgroup.
func (b *Builder) SubgroupLane() Value {
	b.subgroups = true
	return b.scalarInput(builtInSubgroupLocalInvocationID)
}

// ShuffleXor returns the x of the invocation whose SubgroupLane differs from this one's
// by the bits of a mask. That invocation must be running the same instruction.
func (x Value) ShuffleXor(mask int) Value {
	b := x.b
	b.subgroups = true
	b.require(capabilityGroupNonUniformShuffle, "")
	return b.effect(opGroupNonUniformShuffleXor, x.typ, b.Uint(scopeSubgroup).id, x.id, b.Uint(mask).id)
}
