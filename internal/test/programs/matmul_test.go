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
	if !fits(other) || !fits(result) || count(result)*max(shape[n], shape[n+1]) > maxTerms {
		return
	}
	args := []int{x, g.operand(other)}
	if !right {
		slices.Reverse(args)
	}
	if right && len(batch) == 0 && g.IntN(4) == 0 {
		g.layer("Float16MatMul", result, args, func(x tensors) T { return nn.Float16MatMul(x[0], x[1]) }, float16MatMul)
		return
	}
	g.mixable("MatMul", result, args, func(x tensors) T { return x[0].MatMul(x[1]) }, func(t *tape, x []array) array { return t.matMul(x[0], x[1]) })
}

// float16MatMul may round its operands. The rows of the first are scaled beforehand, so that
// their small elements lose a share of the greatest.
func float16MatMul(t *tape, x []array) array {
	last := len(x[0].shape) - 1
	lost := x[0].reduced([]int{last}, func(row []scalar) scalar { return t.blur(0x1p-38, row...) })
	return t.matMul(zip(float16.perhapsRounded(t, x[0]), lost, t.add), float16.perhapsRounded(t, x[1]))
}
