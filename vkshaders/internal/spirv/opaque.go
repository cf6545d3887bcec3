package spirv

// SetOpaqueZero gives the builder its source of an integer that is 0 when the
// shader runs, though no compiler can know it. That must be a [Builder.Param].
func (b *Builder) SetOpaqueZero(zero func() Value) { b.opaqueZero = zero }

// Opaque returns x, a Uint or a Float, as a value about which the driver's
// compiler knows nothing. So it cannot fold or rewrite what is done with it.
func (x Value) Opaque() Value {
	b := x.b
	if !x.known {
		return x.Bits().Xor(b.opaqueZero()).As(x.typ)
	}
	return b.opaqueConstant(x.typ, x.bits)
}

// opaqueConstant computes its value as the shader starts, so that any block may
// use it, as any may use a constant.
func (b *Builder) opaqueConstant(t Type, bits uint32) Value {
	zero := b.opaqueZero()
	key := identify(opBitwiseXor, zero.id, uint32(t), bits)
	v, ok := b.early[key]
	if !ok {
		v = Value{b: b, typ: t, id: b.result(&b.prologue, opBitwiseXor, b.typeID(Uint), zero.id, b.Word(bits).id)}
		if t != Uint {
			v.id = b.result(&b.prologue, opBitcast, b.typeID(t), v.id)
		}
		b.early[key] = v
	}
	return v
}
