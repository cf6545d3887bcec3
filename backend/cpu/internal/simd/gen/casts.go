package main

// castRoutines convert between floats and integers of several sizes. Those of 16 bits
// lie in a lane's upper half, as a bfloat16 does.
func castRoutines() []routine {
	cast := func(name, to string, dst format, from string, a format, f func(g *gen, x vector) vector) routine {
		return routine{"casts." + name, "(dst []" + to + ", a []" + from + ")", func(g *gen) {
			out, in := g.stream("dst", dst), g.stream("a", a)
			g.sweep(g.length("dst"), unroll, []stream{out, in}, func(at place) { g.write(out, at, f(g, g.read(in, at))) })
		}}
	}
	return []routine{
		cast("fromUint8", "int32", f32, "byte", u8, func(_ *gen, x vector) vector { return x }),
		cast("fromInt8", "int32", f32, "int8", u8, func(g *gen, x vector) vector { return g.shift(rightSigned, g.shift(left, x, 24), 24) }),
		cast("fromUint16", "int32", f32, "uint16", bf16, func(g *gen, x vector) vector { return g.shift(right, x, 16) }),
		cast("fromInt16", "int32", f32, "int16", bf16, func(g *gen, x vector) vector { return g.shift(rightSigned, x, 16) }),
		cast("toUint8", "byte", u8, "int32", f32, func(g *gen, x vector) vector { return g.op(opAnd, x, g.bits(0xff)) }),
		cast("toUint16", "uint16", bf16, "int32", f32, func(g *gen, x vector) vector { return g.shift(left, x, 16) }),
		cast("toFloat", "float32", f32, "int32", f32, plain(opFromInt)),
		cast("byteToFloat", "float32", f32, "byte", u8, plain(opFromInt)),
		cast("fromFloat", "int32", f32, "float32", f32, func(g *gen, x vector) vector {
			whole := g.op(opToInt, g.op(opAtLeast, x, g.float(-0x1p31)))
			whole = g.where(g.compare(less, x, g.float(0x1p31)), whole, g.bits(signBit-1))
			return g.where(g.compare(equal, x, x), whole, g.zero())
		}),
		cast("floatToByte", "byte", u8, "float32", f32, func(g *gen, x vector) vector {
			return g.where(g.compare(greater, x, g.zero()), g.op(opToInt, g.op(opAtMost, x, g.float(255))), g.zero())
		}),
		cast("floatToBool", "byte", u8, "float32", f32, func(g *gen, x vector) vector {
			return g.where(g.compare(equal, x, g.zero()), g.zero(), g.bits(1))
		}),
		{"casts.toInt64", "(dst []int64, a []int32)", (*gen).toInt64},
		{"casts.fromInt64", "(dst []int32, a []int64)", (*gen).fromInt64},
	}
}

// toInt64 takes only whole vectors, as does fromInt64.
func (g *gen) toInt64() {
	dst, a := g.stream("dst", f32), g.stream("a", f32)
	g.countDown(g.length("dst"), g.lanes(), func() {
		x := g.read(a, place{})
		signs := g.shift(rightSigned, x, 31)
		halves := []vector{g.op(opZipLow, x, signs), g.op(opZipHigh, x, signs)}
		for i := range 2 * g.lanes() / vec4 {
			g.storeVec4(address{base: dst.base, offset: i * vec4Bytes}, halves[i%2], i/2)
		}
		g.skip([]stream{a}, g.lanes())
		g.skip([]stream{dst}, 2*g.lanes())
	})
}

func (g *gen) fromInt64() {
	dst, a := g.stream("dst", f32), g.stream("a", f32)
	g.countDown(g.length("dst"), g.lanes(), func() {
		g.write(dst, place{}, g.op(opEvens, g.read(a, place{}), g.read(a, place{i: 1})))
		g.skip([]stream{a}, 2*g.lanes())
		g.skip([]stream{dst}, g.lanes())
	})
}
