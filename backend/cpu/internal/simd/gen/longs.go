package main

// longRoutines work on int64s, which take two lanes each. Neither AVX2 nor NEON multiplies them.
func longRoutines() []routine {
	var rs []routine
	scalar := func(g *gen) vector { return g.op(opZipLow, g.floatArg("low"), g.floatArg("high")) }
	for _, e := range []struct {
		name string
		f    binary
	}{
		{"IntAdd", direct(opAddInt64)},
		{"IntSub", direct(opSubInt64)},
		{"IntSubFrom", reversed(opSubInt64)},
		{"IntMax", direct(opMaxInt64)},
		{"IntMin", direct(opMinInt64)},
		{"IntAnd", direct(opAnd)},
		{"IntOr", direct(opOr)},
		{"IntXor", direct(opXor)},
		{"IntShl", direct(opShiftLeft64)},
		{"IntShr", func(g *gen, a, counts vector) vector {
			signs := g.signs64(a)
			return g.op(opXor, g.op(opShiftRight64, g.op(opXor, a, signs), counts), signs)
		}},
	} {
		rs = append(rs, packedForms("ints.longs["+e.name+"]", "int64", "low, high uint32", scalar, e.f)...)
	}
	for _, e := range intRelations {
		field := "ints.compareLongs[" + e.name + "]"
		rs = append(rs, routine{field + ".vectors", "(dst []byte, a, b []int64)", func(g *gen) {
			b := g.stream("b", f32)
			g.compareLongs(e, func(at place) vector { return g.read(b, at) }, b)
		}}, routine{field + ".scalar", "(dst []byte, a []int64, low, high uint32)", func(g *gen) {
			s := scalar(g)
			g.compareLongs(e, func(place) vector { return s })
		}})
	}
	return append(rs,
		packedReduction("ints.reduceLongs[IntAdd]", "int64", "int64", opAddInt64),
		packedReduction("ints.reduceLongs[IntMax]", "int64", "int64", opMaxInt64),
		packedReduction("ints.reduceLongs[IntMin]", "int64", "int64", opMinInt64),
		routine{"ints.absLongs", "(dst, a []int64, words int)", func(g *gen) {
			dst, a := g.stream("dst", f32), g.stream("a", f32)
			g.sweep(g.arg("words"), unroll, []stream{dst, a}, func(at place) {
				x := g.read(a, at)
				signs := g.signs64(x)
				g.write(dst, at, g.op(opSubInt64, g.op(opXor, x, signs), signs))
			})
		}})
}

// compareLongs takes only whole vectors of results. The streams are those that b reads.
func (g *gen) compareLongs(e intRelation, b func(place) vector, streams ...stream) {
	dst, a := g.stream("dst", u8), g.stream("a", f32)
	g.countDown(g.length("dst"), g.lanes(), func() {
		half := func(at place) vector {
			d := e.difference(g, opMaxInt64, g.read(a, at), b(at))
			return g.op(opOr, d, g.shift(right64, d, 32))
		}
		same := g.compareInts(equal, g.op(opEvens, half(place{}), half(place{i: 1})), g.zero())
		one, zero := g.bits(1), g.zero()
		g.write(dst, place{}, g.where(same, pick(e.differs(), zero, one), pick(e.differs(), one, zero)))
		g.skip(append(streams, a), 2*g.lanes())
		g.skip([]stream{dst}, g.lanes())
	})
}

// signs64 gives −1 where an int64 is negative, and 0 elsewhere.
func (g *gen) signs64(x vector) vector { return g.op(opSubInt64, g.zero(), g.shift(right64, x, 63)) }
