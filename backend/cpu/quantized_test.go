package cpu_test

import (
	"bytes"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/quant"
	"github.com/reprise/reprise/internal/test/conformance"
)

func wholeBlocks(f *quant.Format, n int) int { return (n + f.Block - 1) / f.Block * f.Block }

// A weight that is stored first takes the path of floats, whose bits the paths
// of quantised weights must give, however they cut the blocks.
func TestQuantizedMatMulsHaveTheBitsOfPlainOnes(t *testing.T) {
	for _, format := range []*quant.Format{quant.Int8, quant.Int4, quant.Q4K} {
		for _, size := range [][3]int{{1, 4864, 9}, {1, 64, 1100}, {3, 4160, 13}, {8, 960, 70}, {13, 960, 300}, {100, 1120, 90}} {
			m, k, n := size[0], wholeBlocks(format, size[1]), size[2]
			c := conformance.NewCase(1)
			x, g, w := c.Normal(m, k), c.Normal(m, n), c.Quantized(format.ID, n+2, k)
			for _, w := range []*ir.Node{w, ir.Apply(ir.Neg, ir.Apply(ir.Neg, w)).Mark(ir.Fence)} {
				halves := w.Slice(0, 0, 1, n/2*2).Reshape(2, n/2, k)
				w = w.Slice(0, 1, 1, n)
				c.Want(x.MatMul(w.Swap(0, 1)), w.MatMul(x.Swap(0, 1)), g.MatMul(w), w.Swap(0, 1).MatMul(g.Swap(0, 1)),
					x.Broadcast(ir.Shape{2, m, k}).MatMul(halves.Swap(1, 2)), x.Slice(1, 0, 1, 32).MatMul(w.Slice(1, 32, 1, 32).Swap(0, 1)))
			}
			results := capture(t, open(t, 2), c).replay(t)
			for i, want := range results[len(results)/2:] {
				assert.True(t, assert.ObjectsAreEqual(want.Host, results[i].Host), "matmul %d of %v in %v", i, size, format)
			}
		}
	}
}

// The sizes reach each edge of a tile, several blocks of K, few rows and many, and
// several macro-tiles. The greatest fields, −128, are among the random ones.
func TestIntegerMatMulsConform(t *testing.T) {
	for i, size := range [][3]int{{9, 32, 9}, {37, 96, 67}, {3, 64, 20}, {11, 2080, 10}, {13, 32, 300}, {1, 64, 1100}, {261, 32, 131}} {
		c := conformance.NewCase(1)
		y := ir.NewIntegerMatMul(c.Quantized(8, size[0], size[1]), c.Quantized(8-i%2*4, size[2], size[1]))
		c.Want(y, add(y, c.Whole(ir.Float32, -3, 3, size[2])).Swap(0, 1))
		c.Check(t, open(t, 2))
	}
	c := conformance.NewCase(1)
	batched := func(q *ir.Node) *ir.Node {
		planes := func(p *ir.Node) *ir.Node { return p.Reshape(3, p.Shape[0]/3, p.Shape[1]) }
		return ir.NewDequantize(q.Format(), planes(q.In[0]), planes(q.In[1]))
	}
	c.Want(ir.NewIntegerMatMul(batched(c.Quantized(8, 3*5, 64)), batched(c.Quantized(4, 3*21, 64))),
		ir.NewIntegerMatMul(c.Quantized(4, 5, 64), c.Quantized(8, 7, 64)), ir.NewIntegerMatMul(c.Quantized(8, 19, 64), c.Quantized(8, 1, 64)))
	c.Check(t, open(t, 2))
}

func TestIntegerMatMulsConformInEveryFormat(t *testing.T) {
	for _, format := range quant.Formats {
		c := conformance.NewCase(1)
		w := c.Quantized(format.ID, 19, 512)
		c.Want(ir.NewIntegerMatMul(c.Quantized(8, 3, 512), w), ir.NewIntegerMatMul(c.Quantized(8, 17, 512), w))
		c.Check(t, open(t, 2))
	}
}

func TestIntegerMatMulsHaveTheSameBitsHoweverTheyAreFused(t *testing.T) {
	var want []byte
	for threads, also := range []func(x, y *ir.Node) []*ir.Node{
		func(_, y *ir.Node) []*ir.Node { return []*ir.Node{y} },
		func(x, y *ir.Node) []*ir.Node { return []*ir.Node{y, x} },
		func(_, y *ir.Node) []*ir.Node { return []*ir.Node{y.Swap(0, 1).Mark(ir.Fence).Swap(0, 1)} },
	} {
		c := conformance.NewCase(1)
		x := c.Normal(101, 1120).RoundToBlocks()
		c.Want(also(x, ir.NewIntegerMatMul(x, c.Normal(91, 1120).RoundToBlocks()))...)
		got := capture(t, open(t, threads+1), c).replay(t)[0].Host
		if want == nil {
			want = got
		}
		assert.True(t, assert.ObjectsAreEqual(want, got), "way %d", threads)
	}
}

func TestRoundingToBlocksConforms(t *testing.T) {
	c := conformance.NewCase(1)
	x := c.Normal(700, 32)
	for i, special := range []float64{math.NaN(), math.Inf(1), math.Inf(-1), math.MaxFloat32, 1e-40} {
		c.Values[0][i*33] = ir.Float32.Scalar(special)
	}
	for i := range 32 { // ties, under a scale of 1
		c.Values[0][320+i] = ir.Float32.Scalar(min(float64(i*9)-126.5, 127))
	}
	c.Want(x.RoundToBlocks().In...)
	c.Check(t, open(t, 2))
}

func TestARowHasTheSameBitsAloneAndInABatch(t *testing.T) {
	const k, n = 576, 100
	for _, tc := range []struct {
		name     string
		rows     int
		multiply func(x, w *ir.Node) *ir.Node
	}{
		{"int8 activations", 40, func(x, w *ir.Node) *ir.Node { return ir.NewIntegerMatMul(x.RoundToBlocks(), w) }},
		{"float32 activations", 16, func(x, w *ir.Node) *ir.Node { return x.MatMul(w.Swap(0, 1)) }},
	} {
		dev, c := open(t, 2), conformance.NewCase(1)
		if !dev.Target().IntegerMatMul {
			tc.rows = 16
		}
		x, w := c.Normal(tc.rows, k), c.Quantized(4, n, k)
		for _, rows := range []int{1, 2, 9, tc.rows} {
			c.Want(tc.multiply(x.Slice(0, 0, 1, rows), w))
		}
		results := capture(t, dev, c).replay(t)
		for _, r := range results[:3] {
			assert.True(t, bytes.HasPrefix(results[3].Host, r.Host), "%s, %d rows", tc.name, len(r.Host)/n/4)
		}
	}
}
