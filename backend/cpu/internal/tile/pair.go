package tile

import (
	"github.com/reprise/reprise/backend/cpu/internal/simd"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
)

// pairable has the ops that simd can do two at a time: each as it is, and with
// its arguments exchanged.
var pairable = map[ir.Op][2]simd.Op{
	ir.Add: {simd.OpAdd, simd.OpAdd},
	ir.Mul: {simd.OpMul, simd.OpMul},
	ir.Sub: {simd.OpSub, simd.OpSubFrom},
	ir.Max: {simd.OpMax, simd.OpMax},
}

// countUses returns how often each of k's values is used.
func countUses(k *kernel.Kernel) []int {
	uses := make([]int, len(k.Values))
	for i := range k.Values {
		for _, in := range k.Values[i].Inputs() {
			uses[in]++
		}
	}
	for _, s := range k.Stores {
		uses[s.Value]++
	}
	return uses
}

// pair computes v together with an argument that nothing else uses, which saves
// storing that and loading it again. It returns none if it cannot.
func (c *compiler) pair(v *kernel.Value) int {
	second, ok := pairable[v.Op]
	if !ok || v.DType != ir.Float32 {
		return none
	}
	for side, arg := range v.Args {
		inner := &c.k.Values[arg]
		first, ok := pairable[inner.Op]
		if !ok || inner.Op == ir.Max || v.Op == ir.Max && inner.Op != ir.Add || c.uses[arg] > 1 || c.lowered[arg] != none {
			continue
		}
		a, b, other := c.value(inner.Args[0]), c.value(inner.Args[1]), c.value(v.Args[1-side])
		scalar := func(value int) bool { return c.shape(value)&perCol == 0 }
		p := simd.Pair{First: first[0], Second: second[side]}
		if scalar(a) {
			a, b, p.First = b, a, first[1]
		}
		p.ScalarB, p.ScalarC = scalar(b), scalar(other)
		s := c.shape(a) | c.shape(b)
		if scalar(a) || s|c.shape(other) != s || !p.Exists() {
			continue
		}
		in := instr{action: compute, shape: s, size: 4, args: []int{a, b, other}, fn: paired(p)}
		for i, value := range in.args {
			if !scalar(value) {
				in.steps[i] = in.size
			}
		}
		return c.emit(in)
	}
	return none
}

func paired(p simd.Pair) blockFunc {
	return func(dst, a, b, c Block, h, w int) {
		operand := func(block Block, scalar bool) ([]float32, int) {
			if scalar {
				return block.words(h, 1)
			}
			return block.words(h, w)
		}
		d, dRow := dst.words(h, w)
		x, xRow := a.words(h, w)
		y, yRow := operand(b, p.ScalarB)
		z, zRow := operand(c, p.ScalarC)
		p.Rows(d, dRow, x, xRow, y, yRow, z, zRow, h, w)
	}
}
