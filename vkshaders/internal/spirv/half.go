package spirv

// These are the device's own conversions of 16-bit floats, for a Driver with Halves.
// They use OpFConvert, which the float controls govern.

// HalfAt returns the 16-bit float in the low (0) or high (1) half of a word.
func (x Value) HalfAt(i int) Value {
	b := x.b
	return b.pure(opFConvert, Float, b.pure(opCompositeExtract, half, x.halves(), uint32(i)).id)
}

func (x Value) halves() uint32 { return x.b.pure(opBitcast, half2, x.b.as(Uint, x).id).id }

// PackHalves converts two floats to 16 bits, and joins them in a word. If that rounds
// them, a compiler may merge it with the arithmetic before it or the HalfAt after it.
func PackHalves(low, high Value) Value {
	b := low.b
	narrow := func(x Value) uint32 { return b.pure(opFConvert, half, b.as(Float, x).id).id }
	return b.pure(opBitcast, Uint, b.pure(opCompositeConstruct, half2, narrow(low), narrow(high)).id)
}

// JoinHalves returns the word that has the low halves of two others. Unlike shifts and
// masks, compilers see that it needs one instruction, or none if they were one word before.
func JoinHalves(low, high Value) Value {
	b := low.b
	first := func(x Value) uint32 { return b.pure(opCompositeExtract, half, x.halves(), 0).id }
	return b.pure(opBitcast, Uint, b.pure(opCompositeConstruct, half2, first(low), first(high)).id)
}

// These are from SPV_VALVE_mixed_float_dot_product, which is newer than the grammar that opcode.go is tested against.
const (
	opFDot2MixAcc32VALVE                       = 6916
	capabilityDotProductFloat16AccFloat32VALVE = 6912
)

// DotHalves returns the Float sum plus the products of x's two 16-bit floats and y's.
func (x Value) DotHalves(y, sum Value) Value {
	b := x.b
	b.require(capabilityDotProductFloat16AccFloat32VALVE, "SPV_VALVE_mixed_float_dot_product")
	return b.pure(opFDot2MixAcc32VALVE, Float, x.halves(), y.halves(), b.as(Float, sum).id)
}
