package spirv

func (b *Builder) input(builtIn, typ uint32) uint32 {
	return b.once(identify(opVariable, storageClassInput, builtIn), func() uint32 {
		id := b.variable(storageClassInput, typ)
		b.decorate(id, decorationBuiltIn, builtIn)
		b.inputs = append(b.inputs, id)
		return id
	})
}

func (b *Builder) scalarInput(builtIn uint32) Value {
	return b.loadEarly(storageClassInput, b.input(builtIn, b.typeID(Uint)))
}

func (b *Builder) axisInput(builtIn uint32, axis int) Value {
	typ := b.declare(opTypeVector, b.typeID(Uint), 3)
	return b.loadEarly(storageClassInput, b.input(builtIn, typ), b.Uint(axis).id)
}

// Group returns the number of the workgroup, counting along X first.
func (b *Builder) Group() Value {
	n := b.axisInput(builtInWorkgroupID, 2)
	for axis := 1; axis >= 0; axis-- {
		n = n.MulAdd(b.axisInput(builtInNumWorkgroups, axis), b.axisInput(builtInWorkgroupID, axis))
	}
	return n
}

// Local returns the number of the invocation in its workgroup.
func (b *Builder) Local() Value { return b.scalarInput(builtInLocalInvocationIndex) }

// Subgroups returns the number of the invocation's subgroup, and how many its
// workgroup has.
func (b *Builder) Subgroups() (index, count Value) {
	b.subgroups = true
	return b.scalarInput(builtInSubgroupID), b.scalarInput(builtInNumSubgroups)
}

// Elect is true in one invocation of each subgroup.
func (b *Builder) Elect() Value {
	b.subgroups = true
	return b.effect(opGroupNonUniformElect, Bool, b.Uint(scopeSubgroup).id)
}

func (x Value) subgroup(ops opcodes) Value {
	x.b.subgroups = true
	return x.b.effect(ops[x.typ], x.typ, x.b.Uint(scopeSubgroup).id, groupOperationReduce, x.id)
}

// SubgroupSum returns the sum of x over the subgroup.
func (x Value) SubgroupSum() Value {
	return x.subgroup(opcodes{Uint: opGroupNonUniformIAdd, Float: opGroupNonUniformFAdd})
}

// SubgroupProduct returns the product of x over the subgroup.
func (x Value) SubgroupProduct() Value {
	return x.subgroup(opcodes{Uint: opGroupNonUniformIMul, Float: opGroupNonUniformFMul})
}

// SubgroupMax returns the greatest unsigned x in the subgroup.
func (x Value) SubgroupMax() Value { return x.subgroup(opcodes{Uint: opGroupNonUniformUMax}) }
