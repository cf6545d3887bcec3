package programs

import (
	"slices"

	"github.com/reprise/reprise/nn"
)

func product(g *generator, x int) {
	shape := g.shapes[x]
	n := len(shape) - 2
	if n < 0 {
		return
	}
	batch, size, right := g.partner(shape[:n]), g.size(), g.IntN(3) > 0
	other, matrix := []int{size, shape[n]}, []int{size, shape[n+1]}
	if right {
		other, matrix = []int{shape[n+1], size}, []int{shape[n], size}
	}
	result := broadcast(shape[:n], batch)
	result, other = append(result, matrix...), slices.Concat(batch, other)
	if !g.fits(other) || !g.fits(result) || count(result)*max(shape[n], shape[n+1]) > maxTerms {
		return
	}
	args := []int{x, g.operand(other)}
	if !right {
		slices.Reverse(args)
	}
	g.mixable("MatMul", result, args, recordMatMul, interpretMatMul)
}

func recordMatMul(x tensors) T                 { return x[0].MatMul(x[1]) }
func interpretMatMul(t *tape, x []array) array { return t.matMul(x[0], x[1]) }

// gemm adds a matmul whose sizes are its own.
func gemm(g *generator, x int) {
	shapes := sized(g, func() ([3][]int, int, bool) {
		side := func() int { return oneOf(g, g.length(), 17+g.IntN(150)) }
		batch, m, n, k := oneOf(g, 1, 1, 1, 2, 3), side(), side(), oneOf(g, side(), side(), 1+g.IntN(3000))
		shapes := [3][]int{{batch, m, k}, oneOf(g, []int{k, n}, []int{batch, k, n}), {batch, m, n}}
		return shapes, batch * m * n * k, g.fits(shapes[:]...)
	})
	args := []int{g.shaped(x, shapes[0]), g.shaped(x, shapes[1])}
	if len(shapes[1]) == 2 && g.IntN(2) == 0 {
		g.examine(g.op("Float16MatMul", shapes[2], args, func(x tensors) T { return nn.Float16MatMul(x[0], x[1]) }, float16MatMul), args)
		return
	}
	g.examine(g.mixable("MatMul", shapes[2], args, recordMatMul, interpretMatMul), args)
}

// float16MatMul may round its operands. The rows of the first are scaled beforehand, so that
// their small elements lose a share of the greatest.
func float16MatMul(t *tape, x []array) array {
	last := len(x[0].shape) - 1
	lost := x[0].reduced([]int{last}, func(row []scalar) scalar { return t.blur(0x1p-38, row...) })
	return t.matMul(zip(float16.perhapsRounded(t, x[0]), lost, t.add), float16.perhapsRounded(t, x[1]))
}
