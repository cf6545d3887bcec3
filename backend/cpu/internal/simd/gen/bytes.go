package main

// byteRoutines work on unsigned bytes, four to a lane.
func byteRoutines() []routine {
	var rs []routine
	forms := func(field string, f binary) {
		rs = append(rs, packedForms("ints."+field, "byte", "s uint32", func(g *gen) vector { return g.floatArg("s") }, f)...)
	}
	for _, e := range []struct {
		name string
		f    binary
	}{
		{"IntAdd", direct(opAddBytes)},
		{"IntSub", direct(opSubBytes)},
		{"IntSubFrom", reversed(opSubBytes)},
		{"IntMul", (*gen).mulBytes},
		{"IntMax", direct(opMaxBytes)},
		{"IntMin", direct(opMinBytes)},
		{"IntAnd", direct(opAnd)},
		{"IntOr", direct(opOr)},
		{"IntXor", direct(opXor)},
		{"IntShl", (*gen).shiftBytesLeft},
		{"IntShr", (*gen).shiftBytesRight},
	} {
		forms("bytes["+e.name+"]", e.f)
	}
	for _, e := range intRelations {
		forms("compareBytes["+e.name+"]", func(g *gen, a, b vector) vector {
			ones := g.bits(eachByte)
			different := g.op(opMinBytes, e.difference(g, opMaxBytes, a, b), ones)
			if e.differs() {
				return different
			}
			return g.op(opXor, different, ones)
		})
	}
	return append(rs,
		packedReduction("ints.reduceBytes[IntMax]", "byte", "uint32", opMaxBytes),
		packedReduction("ints.reduceBytes[IntMin]", "byte", "uint32", opMinBytes))
}

const (
	eachByte  = 0x01010101
	evenBytes = 0x00ff00ff
	oddBytes  = 0xff00ff00
)

// packedForms returns f's routines for two vectors, and for a vector and a scalar. Their
// elements are not a lane each, so they take their length in words.
func packedForms(field, element, scalarArgs string, scalar func(*gen) vector, f binary) []routine {
	return []routine{{field + ".vectors", "(dst, a, b []" + element + ", words int)", func(g *gen) {
		g.withVectors(f, g.arg("words"), g.stream("dst", f32), g.stream("a", f32), g.stream("b", f32))
	}}, {field + ".scalar", "(dst, a []" + element + ", " + scalarArgs + ", words int)", func(g *gen) {
		g.withScalar(f, g.arg("words"), g.stream("dst", f32), g.stream("a", f32), scalar(g))
	}}}
}

func packedReduction(field, element, result string, o opcode) routine {
	return routine{field, "(a []" + element + ", words int) " + result, func(g *gen) {
		g.result(g.reduceStream(o, g.arg("words"), g.stream("a", f32)))
	}}
}

// mulBytes takes the even bytes and the odd apart, since x86 multiplies nothing under 16 bits.
func (g *gen) mulBytes(a, b vector) vector {
	evens := g.op(opAnd, g.op(opMulHalves, a, b), g.bits(evenBytes))
	return g.op(opOr, evens, g.op(opMulHalves, g.shift(right, a, 8), g.op(opAnd, b, g.bits(oddBytes))))
}

// powersOfTwo looks each count up in the eight bytes of a table, and gives 0 for a larger one.
func (g *gen) powersOfTwo(table uint64, counts vector) vector {
	return g.op(opShuffleBytes, g.op(opJoinLow, g.bits64(table), g.zero()), g.op(opMinBytes, counts, g.bits(8*eachByte)))
}

func (g *gen) shiftBytesLeft(a, counts vector) vector {
	return g.mulBytes(a, g.powersOfTwo(0x8040201008040201, counts))
}

// shiftBytesRight multiplies by 2⁷⁻ᶜᵒᵘⁿᵗ in 16 bits, and then shifts by 7.
func (g *gen) shiftBytesRight(a, counts vector) vector {
	b, even := g.powersOfTwo(0x0102040810204080, counts), g.bits(evenBytes)
	product := func(a, b vector) vector { return g.op(opMulHalves, g.op(opAnd, a, even), g.op(opAnd, b, even)) }
	evens, odds := product(a, b), product(g.shift(right, a, 8), g.shift(right, b, 8))
	return g.op(opOr, g.op(opAnd, g.shift(right, evens, 7), even), g.op(opAnd, g.shift(left, odds, 1), g.bits(oddBytes)))
}
