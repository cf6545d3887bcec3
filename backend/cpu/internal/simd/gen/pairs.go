package main

import "fmt"

// pairRoutines do two arithmetic ops in one pass, rounding after each.
func pairRoutines() []routine {
	const signature = "(dst []float32, dstRow int, a []float32, aRow int, b []float32, bRow int, c []float32, cRow, rows, cols int)"
	ops := []struct {
		name string
		f    binary
	}{{"OpAdd", direct(opAdd)}, {"OpMul", direct(opMul)}, {"OpSub", direct(opSub)}, {"OpSubFrom", reversed(opSub)}}
	var rs []routine
	for _, first := range ops {
		for _, second := range ops[:2] {
			for scalars := range 4 {
				name := fmt.Sprintf("pairs[%s][%s][%d]", first.name, second.name, scalars)
				rs = append(rs, routine{name, signature, func(g *gen) { g.pair(first.f, second.f, scalars) }})
			}
		}
	}
	for _, scalars := range []int{2, 3} { // a bias or a residual, and then ReLU
		rs = append(rs, routine{fmt.Sprintf("pairs[OpAdd][OpMax][%d]", scalars), signature, func(g *gen) { g.pair(direct(opAdd), direct(opMax), scalars) }})
	}
	return rs
}

// pair takes b as a scalar for each row if bit 0 of scalars is set, and c if bit 1 is.
func (g *gen) pair(first, second binary, scalars int) {
	g.eachRow(func(s []stream) {
		moving := []stream{s[0], s[1]}
		operand := func(row stream, scalar bool) func(place) vector {
			if scalar {
				v := g.broadcast(row.address())
				return func(place) vector { return v }
			}
			moving = append(moving, row)
			return func(at place) vector { return g.read(row, at) }
		}
		b, c := operand(s[2], scalars&1 != 0), operand(s[3], scalars&2 != 0)
		g.sweep(g.arg("cols"), unroll, moving, func(at place) {
			g.write(s[0], at, second(g, first(g, g.read(s[1], at), b(at)), c(at)))
		})
	}, f32, "dst", "a", "b", "c")
}
