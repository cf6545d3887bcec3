package main

// intRoutines are those on int32s, and on bytes four at a time.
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
		bytes   opcode
	}{
		{name: "IntAdd", o: opAddInt, reduces: true, bytes: opAddBytes},
		{name: "IntSub", o: opSubInt, bytes: opSubBytes},
		{name: "IntMul", o: opMulInt, reduces: true},
		{name: "IntMax", o: opMaxInt, reduces: true, bytes: opMaxBytes},
		{name: "IntMin", o: opMinInt, reduces: true, bytes: opMinBytes},
		{name: "IntAnd", o: opAnd, bytes: opAnd},
		{name: "IntOr", o: opOr, bytes: opOr},
		{name: "IntXor", o: opXor, bytes: opXor},
		{name: "IntShl", o: opShiftLeft},
		{name: "IntShr", o: opShiftRight},
	} {
		forms("ops", e.name, f32, direct(e.o))
		if e.reduces {
			rs = append(rs, routine{"ints.reduce[" + e.name + "]", "(a []int32) int32", func(g *gen) {
				g.result(g.reduceStream(e.o, g.length("a"), g.stream("a", f32)))
			}})
		}
		if e.bytes != 0 {
			rs = append(rs, routine{"ints.bytes[" + e.name + "].vectors", "(dst, a, b []byte, words int)", func(g *gen) {
				g.withVectors(direct(e.bytes), g.arg("words"), g.stream("dst", f32), g.stream("a", f32), g.stream("b", f32))
			}}, routine{"ints.bytes[" + e.name + "].scalar", "(dst, a []byte, s uint32, words int)", func(g *gen) {
				g.withScalar(direct(e.bytes), g.arg("words"), g.stream("dst", f32), g.stream("a", f32), g.floatArg("s"))
			}})
		}
	}
	forms("ops", "IntSubFrom", f32, reversed(opSubInt))
	for _, e := range []struct {
		name             string
		r                relation
		exchange, negate bool
	}{
		{"Below", greater, true, false},
		{"AtMost", greater, false, true},
		{"Same", equal, false, false},
		{"Different", equal, false, true},
		{"AtLeast", greater, true, true},
		{"Above", greater, false, false},
	} {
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
