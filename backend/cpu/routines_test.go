package cpu_test

import (
	"math"
	"math/cmplx"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/quant"
	"github.com/reprise/reprise/internal/test/conformance"
)

// These call the vector routines that this package's other tests do not, so that running it
// under an emulator tries an instruction set whole. Rows of 70 have whole vectors and a tail.
func TestRarerRoutinesConform(t *testing.T) {
	dev := open(t, 2)
	operands := func(c *conformance.Case, dt ir.DType) []*ir.Node {
		return []*ir.Node{c.Whole(dt, -3, 3, 3, 70), c.Whole(dt, -3, 3, 3, 1).Broadcast(ir.Shape{3, 70})}
	}
	for name, build := range map[string]func(c *conformance.Case){
		"two ops in one pass": func(c *conformance.Case) {
			for _, first := range []ir.Op{ir.Add, ir.Mul, ir.Sub} {
				for _, second := range []ir.Op{ir.Add, ir.Mul, ir.Max} {
					for _, y := range operands(c, ir.Float32) {
						for _, z := range operands(c, ir.Float32) {
							c.Want(ir.Apply(second, ir.Apply(first, c.Normal(3, 70), y), z), ir.Apply(second, ir.Apply(first, y, c.Normal(3, 70)), z))
						}
					}
				}
			}
		},
		"comparisons": func(c *conformance.Case) {
			for _, dt := range []ir.DType{ir.Float32, ir.Uint8, ir.Int8, ir.Int32, ir.Int64} {
				x := c.Whole(dt, -3, 3, 3, 70)
				for _, y := range operands(c, dt) {
					for _, op := range []ir.Op{ir.Less, ir.LessEqual, ir.Equal} {
						c.Want(ir.Apply(op, x, y), ir.Apply(op, y, x))
					}
				}
			}
		},
		"bitwise ops and products of integers": func(c *conformance.Case) {
			for _, dt := range []ir.DType{ir.Uint8, ir.Int8, ir.Int32, ir.Int64} {
				x := c.Whole(dt, -99, 99, 3, 70)
				for _, y := range operands(c, dt) {
					c.Want(ir.Apply(ir.And, x, y), ir.Apply(ir.Or, x, y), mul(x, y))
				}
			}
		},
		"products of rows": func(c *conformance.Case) {
			c.Want(c.Whole(ir.Float32, 1, 2, 3, 70).Reduce(ir.ReduceProd, 1))
		},
		"floats by weights of every format": func(c *conformance.Case) {
			c.Rel = 1e-5 // a K-quant's sums may pass 2²⁴
			for _, format := range quant.Formats {
				w := c.Quantized(format.ID, 5, 256).Swap(0, 1)
				c.Want(whole(c, 1, 256).MatMul(w), whole(c, 5, 256).MatMul(w), whole(c, 2, 5).MatMul(w.Swap(0, 1)))
			}
		},
		"Winograd's convolution": func(c *conformance.Case) {
			c.Abs = 1e-3 // of whole numbers up to 100 or so; its transforms round
			convolution(c, 1, 9, 17)
		},
		"a depthwise convolution": func(c *conformance.Case) { convolution(c, 19, 1, 1) },
	} {
		t.Run(name, func(t *testing.T) {
			c := conformance.NewCase(1)
			build(c)
			c.Check(t, dev)
		})
	}
}

// convolution adds one of 3×3 taps and its weights' gradient, in the form that the planner recognises.
func convolution(c *conformance.Case, groups, in, out int) {
	const height, width = 7, 9
	windows := whole(c, 1, groups*in, height, width).Pad(2, 1, 1).Pad(3, 1, 1).Window(2, 3, 1, 1).Window(3, 3, 1, 1)
	matrices := func(order ...int) *ir.Node { return windows.Permute(order...).Reshape(groups, in*9, height*width) }
	c.Want(whole(c, groups, out, in*9).MatMul(matrices(0, 1, 4, 5, 2, 3)),
		whole(c, groups, out, height*width).MatMul(matrices(1, 4, 5, 0, 2, 3).Swap(1, 2)))
}

// A signal this long is transformed as a matrix, by its columns and then by its rows.
func TestALongFourierTransformMatchesItsDefinition(t *testing.T) {
	const n = 64 * 72
	c := conformance.NewCase(1)
	c.Want(ir.NewFourier(ir.Transform{Length: n}, c.Normal(1, n, 1, 2)))
	x, got := c.Values[0], capture(t, open(t, 2), c).replay(t)[0].Host
	for k := 1; k < n; k += 199 {
		var want complex128
		for i := range n {
			want += complex128(complex(x[2*i].Float(), x[2*i+1].Float())) * cmplx.Rect(1, -2*math.Pi*float64(i*k%n)/n)
		}
		y := complex(ir.Float32.At(got, 2*k).Float(), ir.Float32.At(got, 2*k+1).Float())
		assert.Less(t, cmplx.Abs(complex128(y)-want), 2e-4, "frequency %d", k) // the elements are about 100
	}
}
