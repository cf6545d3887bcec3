package cpu_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/reprise/reprise/internal/conformance"
	"github.com/reprise/reprise/internal/ir"
)

// A weight that is stored first takes the path of floats, whose bits the paths
// of quantised weights must give, however they cut the blocks.
func TestQuantizedProductsHaveTheBitsOfPlainOnes(t *testing.T) {
	for _, bits := range []int{8, 4} {
		for _, size := range [][3]int{{1, 4864, 9}, {1, 64, 1100}, {3, 4160, 13}, {8, 960, 70}, {13, 960, 300}, {100, 1120, 90}} {
			m, k, n := size[0], size[1], size[2]
			c := conformance.NewCase(1)
			x, g, w := c.Normal(m, k), c.Normal(m, n), c.Quantized(bits, n+2, k)
			for _, w := range []*ir.Node{w, ir.Apply(ir.Neg, ir.Apply(ir.Neg, w)).Mark(ir.Fence)} {
				halves := w.Slice(0, 0, 1, n/2*2).Reshape(2, n/2, k)
				w = w.Slice(0, 1, 1, n)
				c.Want(x.MatMul(w.Swap(0, 1)), w.MatMul(x.Swap(0, 1)), g.MatMul(w), w.Swap(0, 1).MatMul(g.Swap(0, 1)),
					x.Broadcast(ir.Shape{2, m, k}).MatMul(halves.Swap(1, 2)), x.Slice(1, 0, 1, 32).MatMul(w.Slice(1, 32, 1, 32).Swap(0, 1)))
			}
			results := capture(t, open(t, 2), c).replay(t)
			for i, want := range results[len(results)/2:] {
				assert.True(t, assert.ObjectsAreEqual(want.Host, results[i].Host), "product %d of %v in %d bits", i, size, bits)
			}
		}
	}
}
