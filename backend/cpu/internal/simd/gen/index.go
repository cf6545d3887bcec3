package main

// indexRoutines make or use the positions of elements. The argument lanes is 0, 1, 2 and so on.
func indexRoutines() []routine {
	return []routine{
		{"index.ramp", "(dst []int32, start, step int32, lanes []int32)", (*gen).rampRoutine},
		{"index.gather", "(dst, src []float32, indices []int32, step, stride, last int32, lanes []int32)", (*gen).gatherRoutine},
		{"index.reverse", "(dst, end []float32)", (*gen).reverse},
		{"index.philox", "(dst []int32, block, key0, key1, stream0, stream1 uint32, lanes []int32)", (*gen).philox},
	}
}

// ramp returns each lane's number times the argument step, and what a vector adds to that.
func (g *gen) ramp() (first, next vector) {
	step := g.floatArg("step")
	return g.op(opMulInt, g.read(g.stream("lanes", f32), place{}), step), g.op(opMulInt, step, g.bits(uint32(g.lanes())))
}

func (g *gen) rampRoutine() {
	dst := g.stream("dst", f32)
	values, next := g.ramp()
	g.update(opAddInt, values, g.floatArg("start"))
	g.sweep(g.length("dst"), unroll, []stream{dst}, func(at place) {
		g.write(dst, at, values)
		g.update(opAddInt, values, next)
	})
}

func (g *gen) gatherRoutine() {
	dst, indices, src := g.stream("dst", f32), g.stream("indices", f32), g.arg("src")
	starts, next := g.ramp()
	zero, last, stride := g.zero(), g.floatArg("last"), g.floatArg("stride")
	g.sweep(g.length("dst"), 2, []stream{dst, indices}, func(at place) {
		index := g.op(opMinInt, g.op(opMaxInt, g.read(indices, at), zero), last)
		places := g.op(opAddInt, g.op(opMulInt, index, stride), starts)
		if at.part != nil {
			places = g.where(g.inPart(at.part), places, zero)
		}
		g.write(dst, at, g.gather(src, places))
		g.update(opAddInt, starts, next)
	})
}

// reverse takes only whole vectors. It reads backwards from the one element that is end.
func (g *gen) reverse() {
	dst, a := g.stream("dst", f32), g.stream("end", f32)
	g.skip([]stream{a}, 1)
	g.countDown(g.length("dst"), g.lanes(), func() {
		g.skip([]stream{a}, -g.lanes())
		g.write(dst, place{}, g.op(opReverse, g.read(a, place{})))
		g.skip([]stream{dst}, g.lanes())
	})
}

// philox computes a block of Philox4x32-10 in each lane, and takes only whole vectors of blocks.
func (g *gen) philox() {
	dst := g.stream("dst", f32)
	blocks := g.op(opAddInt, g.read(g.stream("lanes", f32), place{}), g.floatArg("block"))
	g.countDown(g.length("dst"), 4*g.lanes(), func() {
		k0, k1 := g.floatArg("key0"), g.floatArg("key1")
		c := [4]vector{blocks, g.zero(), g.floatArg("stream0"), g.floatArg("stream1")}
		m0, m1 := g.bits(0xD2511F53), g.bits(0xCD9E8D57)
		for range 10 {
			c = [4]vector{
				g.op(opXor, g.op(opMulHigh, c[2], m1), g.op(opXor, c[1], k0)), g.op(opMulInt, c[2], m1),
				g.op(opXor, g.op(opMulHigh, c[0], m0), g.op(opXor, c[3], k1)), g.op(opMulInt, c[0], m0),
			}
			k0, k1 = g.op(opAddInt, k0, g.bits(0x9E3779B9)), g.op(opAddInt, k1, g.bits(0xBB67AE85))
		}
		for i, zip := range []opcode{opZipLow, opZipHigh} {
			front, back := g.op(zip, c[0], c[1]), g.op(zip, c[2], c[3])
			for j, join := range []opcode{opJoinLow, opJoinHigh} {
				words := g.op(join, front, back) // of lane 2i + j in each vec4
				for group := range g.lanes() / vec4 {
					g.storeVec4(address{base: dst.base, offset: (group*vec4 + 2*i + j) * vec4Bytes}, words, group)
				}
			}
		}
		g.update(opAddInt, blocks, g.bits(uint32(g.lanes())))
		g.skip([]stream{dst}, 4*g.lanes())
	})
}
