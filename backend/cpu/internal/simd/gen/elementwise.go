package main

// unroll is the number of vectors in a turn of a loop with a short body.
const unroll = 4

const rowsSignature = "(dst []float32, dstRow int, a []float32, aRow int, b []float32, bRow, rows, cols int)"

type binary func(g *gen, a, b vector) vector

func direct(o opcode) binary   { return func(g *gen, a, b vector) vector { return g.op(o, a, b) } }
func reversed(o opcode) binary { return func(g *gen, a, b vector) vector { return g.op(o, b, a) } }

func plain(o opcode) func(*gen, vector) vector {
	return func(g *gen, a vector) vector { return g.op(o, a) }
}

// truth gives 1 where a relation holds, and 0 elsewhere.
func truth(r relation) binary {
	return func(g *gen, a, b vector) vector { return g.where(g.compare(r, a, b), g.bits(1), g.zero()) }
}

func elementwiseRoutines() []routine {
	rs := []routine{
		unary("neg", 4, (*gen).neg),
		unary("abs", 4, (*gen).abs),
		unary("sign", 4, (*gen).sign),
		unary("sqrt", 4, plain(opSqrt)),
		unary("floor", 4, plain(opFloor)),
		unary("round", 4, plain(opRound)),
		unary("exp", 4, (*gen).exp),
		unary("log", 2, (*gen).log),
		unary("sigmoid", 4, (*gen).sigmoid),
		odd("tanh", 4, (*gen).tanh),
		{"erf", "(dst, a []float32)", func(g *gen) { g.mapChains(3, (*gen).erf) }},
		{"gelu", "(dst, a []float32)", func(g *gen) { g.mapChains(3, (*gen).gelu) }},
		{"where", "(dst []float32, mask []byte, a, b []float32)", (*gen).whereRoutine},
		{"fill", "(dst []float32, s float32)", (*gen).fill},
		{"axpy", "(dst, a []float32, s float32)", (*gen).axpy},
		{"softmaxGrad", "(dst, a, b []float32, shift, scale float32)", (*gen).softmaxGrad},
	}
	for _, e := range []struct {
		vectors, scalar, op string // the names of its forms
		dst                 format
		f                   binary
	}{
		{"add", "addScalar", "OpAdd", f32, direct(opAdd)},
		{"sub", "subScalar", "OpSub", f32, direct(opSub)},
		{"mul", "mulScalar", "OpMul", f32, direct(opMul)},
		{"div", "divScalar", "OpDiv", f32, direct(opDiv)},
		{"max", "maxScalar", "OpMax", f32, direct(opMax)},
		{"min", "minScalar", "OpMin", f32, direct(opMin)},
		{"", "raise", "", f32, func(g *gen, a, s vector) vector { return g.where(g.compare(less, a, s), s, a) }},
		{"", "lower", "", f32, func(g *gen, a, s vector) vector { return g.where(g.compare(less, s, a), s, a) }},
		{"", "scalarSub", "OpSubFrom", f32, reversed(opSub)},
		{"", "scalarDiv", "OpDivInto", f32, reversed(opDiv)},
		{"less", "lessScalar", "", u8, truth(less)},
		{"lessEqual", "lessEqualScalar", "", u8, truth(lessEqual)},
		{"equal", "equalScalar", "", u8, truth(equal)},
		{"", "greaterScalar", "", u8, truth(greater)},
		{"", "greaterEqualScalar", "", u8, truth(greaterEqual)},
	} {
		dst := "(dst []" + goTypes[e.dst]
		if e.vectors != "" {
			rs = append(rs, routine{e.vectors, dst + ", a, b []float32)", func(g *gen) {
				g.withVectors(e.f, g.length("dst"), g.stream("dst", e.dst), g.stream("a", f32), g.stream("b", f32))
			}})
		}
		rs = append(rs, routine{e.scalar, dst + ", a []float32, s float32)", func(g *gen) {
			g.withScalar(e.f, g.length("dst"), g.stream("dst", e.dst), g.stream("a", f32), g.floatArg("s"))
		}})
		if e.op != "" {
			rs = append(rs, routine{"rows[" + e.op + "]", rowsSignature, func(g *gen) {
				g.eachRow(func(s []stream) { g.withVectors(e.f, g.arg("cols"), s[0], s[1], s[2]) }, f32, "dst", "a", "b")
			}}, routine{"rowScalars[" + e.op + "]", rowsSignature, func(g *gen) {
				g.eachRow(func(s []stream) {
					g.withScalar(e.f, g.arg("cols"), s[0], s[1], g.broadcast(s[2].address()))
				}, f32, "dst", "a", "b")
			}})
		}
	}
	return rs
}

var goTypes = [...]string{f32: "float32", bf16: "BFloat16", f16: "Float16", u8: "byte"}

// mapChains sets the slice dst to f of the slice a, whose elements f loads by
// calling x. It works on as many vectors at once as chains says, which is
// limited by AVX2's registers.
func (g *gen) mapChains(chains int, f func(g *gen, x func() vector) vector) {
	dst, a, n := g.stream("dst", f32), g.stream("a", f32), g.length("dst")
	step := func(g *gen, at place) { g.write(dst, at, f(g, func() vector { return g.read(a, at) })) }
	g.countDown(n, chains*g.lanes(), func() {
		step(g.inLockstep(chains), place{})
		g.skip([]stream{dst, a}, chains*g.lanes())
	})
	g.sweep(n, 1, []stream{dst, a}, func(at place) { step(g, at) })
}

func unary(field string, chains int, f func(*gen, vector) vector) routine {
	return routine{field, "(dst, a []float32)", func(g *gen) {
		g.mapChains(chains, func(g *gen, x func() vector) vector { return f(g, x()) })
	}}
}

// odd extends f, which is for x ≥ 0, so that f(−x) = −f(x). Loading x again
// spares a register.
func odd(field string, chains int, f func(*gen, vector) vector) routine {
	return routine{field, "(dst, a []float32)", func(g *gen) {
		g.mapChains(chains, func(g *gen, x func() vector) vector { return g.op(opOr, f(g, g.abs(x())), g.signOf(x())) })
	}}
}

func (g *gen) withVectors(f binary, n word, dst, a, b stream) {
	g.sweep(n, unroll, []stream{dst, a, b}, func(at place) { g.write(dst, at, f(g, g.read(a, at), g.read(b, at))) })
}

func (g *gen) withScalar(f binary, n word, dst, a stream, s vector) {
	g.sweep(n, unroll, []stream{dst, a}, func(at place) { g.write(dst, at, f(g, g.read(a, at), s)) })
}

// eachRow runs body for each row of the named matrices. The first holds
// float32, and the others are in the format f.
func (g *gen) eachRow(body func(rows []stream), f format, names ...string) {
	var starts []stream
	for i, name := range names {
		s := g.stream(name, f)
		if i == 0 {
			s.format = f32
		}
		starts = append(starts, s)
	}
	g.countDown(g.arg("rows"), 1, func() {
		var rows []stream
		for i, s := range starts {
			rows = append(rows, stream{base: g.clone(s.base), format: s.format})
			g.increase(s.base, g.stride(names[i]+"Row", s.format))
		}
		body(rows)
	})
}

func (g *gen) sign(x vector) vector {
	unit := g.op(opOr, g.signOf(x), g.float(1))
	return g.where(g.compare(greater, g.abs(x), g.zero()), unit, g.zero())
}

func (g *gen) whereRoutine() {
	dst, m, a, b := g.stream("dst", f32), g.stream("mask", u8), g.stream("a", f32), g.stream("b", f32)
	g.sweep(g.length("dst"), unroll, []stream{dst, m, a, b}, func(at place) {
		g.write(dst, at, g.where(g.nonzero(g.read(m, at)), g.read(a, at), g.read(b, at)))
	})
}

func (g *gen) fill() {
	dst, s := g.stream("dst", f32), g.floatArg("s")
	g.sweep(g.length("dst"), unroll, []stream{dst}, func(at place) { g.write(dst, at, s) })
}

func (g *gen) axpy() {
	dst, a, s := g.stream("dst", f32), g.stream("a", f32), g.floatArg("s")
	g.sweep(g.length("dst"), unroll, []stream{dst, a}, func(at place) {
		g.write(dst, at, g.fma(s, g.read(a, at), g.read(dst, at)))
	})
}

func (g *gen) softmaxGrad() {
	shift, scale := g.floatArg("shift"), g.floatArg("scale")
	f := func(g *gen, p, dp vector) vector { return g.mul(p, g.mul(g.sub(dp, shift), scale)) }
	g.withVectors(f, g.length("dst"), g.stream("dst", f32), g.stream("a", f32), g.stream("b", f32))
}
