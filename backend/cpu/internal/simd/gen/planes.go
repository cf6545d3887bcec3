package main

// planeRoutines copy a stack of matrices, taking each element of a row or every other one.
func planeRoutines() []routine {
	const signature = "(dst []float32, dstPlane, dstRow int, a []float32, aPlane, aRow, planes, rows, cols int)"
	return []routine{
		{"copyPlanes", signature, func(g *gen) { g.copyPlanes(1) }},
		{"copyEvens", signature, func(g *gen) { g.copyPlanes(2) }},
	}
}

// copyPlanes goes down all of a plane's rows with each vector, so that short rows share their masks.
func (g *gen) copyPlanes(step int) {
	dst, a := g.arg("dst"), g.arg("a")
	dstRow, aRow := g.stride("dstRow", f32), g.stride("aRow", f32)
	down := func(to, from word, sources []place, stored place) {
		g.countDown(g.arg("rows"), 1, func() {
			row := g.readRow(stream{base: from}, sources)
			v := row[0]
			if step == 2 {
				v = g.op(opEvens, v, row[len(row)-1])
			}
			g.write(stream{base: to}, stored, v)
			g.increase(to, dstRow)
			g.increase(from, aRow)
		})
	}
	g.countDown(g.arg("planes"), 1, func() {
		to, from, n := g.clone(dst), g.clone(a), g.arg("cols")
		g.increaseBy(n, -1) // the last vector is always a part, since nothing after its last element may be read
		g.countDown(n, g.lanes(), func() {
			down(g.clone(to), g.clone(from), []place{{i: 0}, {i: 1}}[:step], place{})
			g.increaseBy(to, g.lanes()*f32.size())
			g.increaseBy(from, step*g.lanes()*f32.size())
		})
		g.increaseBy(n, 1)
		last := place{part: g.part(n)}
		if step == 1 {
			down(to, from, []place{last}, last)
		} else {
			span, done := g.plus(n, n), g.newLabel("done")
			g.increaseBy(span, -1)
			g.unless(span, greater, g.lanes(), func() {
				down(to, from, []place{{0, g.part(span)}}, last)
				g.jump(done)
			})
			g.increaseBy(span, -g.lanes())
			down(to, from, []place{{i: 0}, {1, g.part(span)}}, last)
			g.label(done)
		}
		g.increase(dst, g.stride("dstPlane", f32))
		g.increase(a, g.stride("aPlane", f32))
	})
}
