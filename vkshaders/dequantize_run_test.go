package vkshaders_test

import (
	"math/rand/v2"
	"testing"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/quant"
	"github.com/reprise/reprise/internal/test/conformance"
	"github.com/reprise/reprise/internal/test/vktest"
	"github.com/reprise/reprise/vkshaders/shader"
)

// smallBytes adds activations from −4 to 3, whose products with any weights add up exactly.
func smallBytes(c *conformance.Case, rows, k int) *ir.Node {
	rng, words := rand.New(rand.NewPCG(1, 2)), make([]ir.Scalar, rows*k/4)
	for i := range words {
		word := rng.Uint32() & 0x07070707
		words[i] = ir.Int32.Scalar(float64(int32(word | word&0x04040404*(0xf8/4))))
	}
	return ir.NewDequantize(quant.Int8, c.Input(ir.Int32, words, rows, k/4), c.Whole(ir.BFloat16, -2, 2, rows, k/quant.MinBlock))
}

// Each path reads runs of another length, or in another direction. A short run takes each
// kind of kernel once, with a format that has offsets or one that has groups of 16.
func TestForcedFamiliesReadEveryFormat(t *testing.T) {
	t.Parallel()
	type matmul func(c *conformance.Case, id int) *ir.Node
	forward := func(rows, k int) matmul {
		return func(c *conformance.Case, id int) *ir.Node {
			return c.Whole(ir.Float32, -3, 3, rows, k).MatMul(c.Quantized(id, 37, k).Swap(0, 1))
		}
	}
	gradient := func(rows, k int) matmul {
		return func(c *conformance.Case, id int) *ir.Node {
			return c.Whole(ir.Float32, -3, 3, rows, k).MatMul(c.Quantized(id, k, 512))
		}
	}
	integers := func(rows, k, columns int) matmul {
		return func(c *conformance.Case, id int) *ir.Node {
			return ir.NewIntegerMatMul(smallBytes(c, rows, k), c.Quantized(id, columns, k))
		}
	}
	on := func(force shader.KernelConfig, gpu func(*shader.Traits)) func(*testing.T) *forced {
		return func(t *testing.T) *forced { return withIntegerDots(t, force, gpu) }
	}
	onMatrices := func(t *testing.T) *forced { return withIntegerMatrices(t, "integer-matrix") }
	for _, tc := range []struct {
		name  string
		quick *quant.Format
		open  func(*testing.T) *forced
		build matmul
	}{
		{"gemv", quant.Q4K, on("gemv", asGPU), forward(1, 1280)},
		{"gemv across", nil, on("gemv", asGPU), gradient(2, 130)},
		{"integer gemv", quant.Q6K, on("gemv", asGPU), integers(1, 2304, 37)},
		{"integer gemv of several rows", nil, on("gemv", asGPU), integers(3, 512, 37)},
		{"integer gemv of few columns", nil, on("gemv", asGPU), integers(37, 512, 2)},
		{"staged", nil, on("staged", asGPU), forward(37, 512)},
		{"staged across", quant.Q50, on("staged", asGPU), gradient(37, 19)},
		{"loose across", nil, on("loose", asGPU), gradient(2, 7)},
		{"software", nil, on("direct", asSoftware), forward(1, 512)},
		{"integer", quant.Q4K, on("integer", asGPU), integers(37, 512, 37)},
		{"integer with few registers", nil, on("integer", withFewRegisters), integers(37, 256, 37)},
		{"integer matrices", quant.Q2K, onMatrices, integers(19, 256, 21)},
	} {
		for _, f := range quant.Formats {
			if f != tc.quick && !vktest.Long() {
				continue
			}
			t.Run(tc.name+"/"+f.Name, func(t *testing.T) {
				t.Parallel()
				c := conformance.NewCase(1)
				c.Want(tc.build(c, f.ID))
				tc.open(t).check(t, c)
			})
		}
	}
}
