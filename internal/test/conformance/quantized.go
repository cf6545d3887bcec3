package conformance

import (
	"math"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/quant"
)

// Quantized adds weights [rows, cols] with random fields, in the format that has an ID.
// Their scales are small whole numbers, so that sums of them are exact in any order.
func (c *Case) Quantized(id, rows, cols int) *ir.Node {
	f := quant.ByID(id)
	shape := func(plane int) ir.Shape { return ir.Shape{rows, cols / f.Block * f.Planes[plane].PerBlock} }
	words := c.drawn(i32, shape(0), func() float64 { return float64(c.rng.Int64N(1<<32) + math.MinInt32) })
	if f.Layout.Multiples == 0 {
		return ir.NewDequantize(f, words, c.Whole(ir.DTypeOf(f.Layout.Scale), -3, 3, shape(1)...))
	}
	halves, drawn := [...]uint32{0xbc00, 0x3c00, 0x4000}, 0 // −1, 1 and 2
	return ir.NewDequantize(f, words, c.drawn(i32, shape(1), func() float64 {
		word := halves[c.rng.IntN(3)] | halves[c.rng.IntN(3)]<<16
		if drawn++; drawn%f.Planes[1].PerBlock != 1 {
			word = c.rng.Uint32() & 0x33333333
			if f.Layout.Multiples == 8 { // each from −4 to 3
				word = c.rng.Uint32() & 0x07070707
				word |= word & 0x04040404 * (0xf8 / 4)
			}
		}
		return float64(int32(word))
	}))
}

// quantizedMatMuls has weights on each side, with their blocks along K
// and across it, by few rows and by many.
func quantizedMatMuls(bits int) func(*Case) {
	return func(c *Case) {
		m := func(shape ...int) *ir.Node { return c.Whole(f32, -3, 3, shape...) }
		w := c.Quantized(bits, 37, 96)
		heads := m(2, 3, 48).Swap(0, 1).Reshape(3, 96) // its K is not cut at the blocks
		c.Want(m(1, 96).MatMul(w.Swap(0, 1)), heads.MatMul(w.Swap(0, 1)), m(19, 96).MatMul(w.Swap(0, 1)),
			m(2, 37).MatMul(w), m(19, 37).MatMul(w), w.MatMul(m(96, 2)))
	}
}

// quantizedViews reads weights in ways that split their blocks.
func quantizedViews(c *Case) {
	table, rows := c.Quantized(4, 5, 64), c.Whole(i32, -1, 5, 7, 1).Broadcast(ir.Shape{7, 64})
	w := c.Quantized(8, 6, 32)
	c.Want(table.Gather(0, rows), c.Quantized(8, 1, 32), c.Whole(f32, -3, 3, 2, 9).MatMul(w.Slice(1, 30, -3, 7).Pad(0, 2, 1)))
}
