package main

// An intRelation is one of simd's, in terms of greater or equal.
type intRelation struct {
	name             string
	r                relation
	exchange, negate bool
}

// difference returns what decides the relation by being 0 or not, given the op for a maximum:
// a > b where the greater of the two differs from b.
func (e intRelation) difference(g *gen, maximum opcode, a, b vector) vector {
	if e.exchange {
		a, b = b, a
	}
	if e.r == greater {
		a = g.op(maximum, a, b)
	}
	return g.op(opXor, a, b)
}

// differs reports whether the relation holds where that is not 0.
func (e intRelation) differs() bool { return e.negate == (e.r == equal) }

var intRelations = []intRelation{
	{"Below", greater, true, false},
	{"AtMost", greater, false, true},
	{"Same", equal, false, false},
	{"Different", equal, false, true},
	{"AtLeast", greater, true, true},
	{"Above", greater, false, false},
}

// intRoutines are those on int32s.
func intRoutines() []routine {
	var rs []routine
	forms := func(table, name string, dst format, f binary) {
		to := "(dst []" + pick(dst == u8, "byte", "int32")
		rs = append(rs, routine{"ints." + table + "[" + name + "].vectors", to + ", a, b []int32)", func(g *gen) {
			g.withVectors(f, g.length("dst"), g.stream("dst", dst), g.stream("a", f32), g.stream("b", f32))
		}}, routine{"ints." + table + "[" + name + "].scalar", to + ", a []int32, s int32)", func(g *gen) {
			g.withScalar(f, g.length("dst"), g.stream("dst", dst), g.stream("a", f32), g.floatArg("s"))
		}})
	}
	for _, e := range []struct {
		name    string
		o       opcode
		reduces bool
	}{
		{name: "IntAdd", o: opAddInt, reduces: true},
		{name: "IntSub", o: opSubInt},
		{name: "IntMul", o: opMulInt, reduces: true},
		{name: "IntMax", o: opMaxInt, reduces: true},
		{name: "IntMin", o: opMinInt, reduces: true},
		{name: "IntAnd", o: opAnd},
		{name: "IntOr", o: opOr},
		{name: "IntXor", o: opXor},
		{name: "IntShl", o: opShiftLeft},
		{name: "IntShr", o: opShiftRight},
	} {
		forms("ops", e.name, f32, direct(e.o))
		if e.reduces {
			rs = append(rs, routine{"ints.reduce[" + e.name + "]", "(a []int32) int32", func(g *gen) {
				g.result(g.reduceStream(e.o, g.length("a"), g.stream("a", f32)))
			}})
		}
	}
	forms("ops", "IntSubFrom", f32, reversed(opSubInt))
	forms("ops", "IntDiv", f32, func(g *gen, a, b vector) vector {
		return g.where(g.compareInts(equal, b, g.zero()), g.zero(), g.quotient(a, b))
	})
	forms("ops", "IntRem", f32, func(g *gen, a, b vector) vector { return g.op(opSubInt, a, g.op(opMulInt, g.quotient(a, b), b)) })
	for _, e := range intRelations {
		forms("compare", e.name, u8, func(g *gen, a, b vector) vector {
			one, zero := g.bits(1), g.zero()
			return g.where(g.compareInts(e.r, pick(e.exchange, b, a), pick(e.exchange, a, b)), pick(e.negate, zero, one), pick(e.negate, one, zero))
		})
	}
	return append(rs, routine{"ints.abs", "(dst, a []int32)", func(g *gen) {
		g.mapChains(unroll, func(g *gen, x func() vector) vector {
			v := x()
			return g.op(opMaxInt, v, g.op(opSubInt, g.zero(), v))
		})
	}})
}

// quotient divides int32s as float64s, in which no rounding reaches the next integer. It gives anything where b is 0.
func (g *gen) quotient(a, b vector) vector {
	half := func(widen opcode) vector { return g.op(opDiv64, g.op(widen, a), g.op(widen, b)) }
	return g.op(opNarrowToInts, half(opWidenIntsLow), half(opWidenIntsHigh))
}
