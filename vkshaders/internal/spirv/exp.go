package spirv

// Exp2 returns 2ˣ for a finite x, within 3 + 2·|x| units in the last place.
func (x Value) Exp2() Value { return x.extended(glslExp2, Float) }
