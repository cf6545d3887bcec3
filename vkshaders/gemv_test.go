package vkshaders_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/test/conformance"
	"github.com/reprise/reprise/internal/test/vktest"
	"github.com/reprise/reprise/vkshaders"
	"github.com/reprise/reprise/vkshaders/shader"
)

// asAdreno gives a GPU the tiles of one whose compiler issues every load at once.
func asAdreno(t *shader.Traits) { t.Software, t.VendorID = false, 0x5143 }

// Each case takes a path of its own through the loads. The sums are exact.
func TestForcedGEMVReadsEveryForm(t *testing.T) {
	t.Parallel()
	type matrices = func(c *conformance.Case) *ir.Node
	floats := func(c *conformance.Case, dt ir.DType, shape ...int) *ir.Node {
		return c.Whole(dt, -3, 3, shape...).Cast(ir.Float32)
	}
	by := func(rows, k int, weights matrices) matrices {
		return func(c *conformance.Case) *ir.Node { return floats(c, ir.Float32, rows, k).MatMul(weights(c)) }
	}
	integers := func(rows, k, bits int) matrices {
		return func(c *conformance.Case) *ir.Node {
			return ir.NewIntegerMatMul(c.Quantized(8, rows, k), c.Quantized(bits, 37, k))
		}
	}
	for _, tc := range []struct {
		name  string
		quick bool
		build matrices
	}{
		{"integers", true, integers(3, 160, 4)},
		{"integers in a tall tile", false, integers(11, 160, 8)},
		{"integers, two runs at once", false, integers(1, 8224, 4)},
		{"float16 with a remainder", true, by(1, 172, func(c *conformance.Case) *ir.Node { return floats(c, ir.Float16, 37, 172).Swap(0, 1) })},
		{"4 bits, two runs at once", false, by(1, 4128, func(c *conformance.Case) *ir.Node { return c.Quantized(4, 37, 4128).Swap(0, 1) })},
		{"8 bits in a tall tile", false, by(16, 160, func(c *conformance.Case) *ir.Node { return c.Quantized(8, 37, 160).Swap(0, 1) })},
		{"4 bits across", false, by(5, 130, func(c *conformance.Case) *ir.Node { return c.Quantized(4, 130, 96) })},
		{"bfloat16 across, backwards", false, by(2, 140, func(c *conformance.Case) *ir.Node {
			return floats(c, ir.BFloat16, 140, 36).Slice(0, 139, -1, 140)
		})},
		{"K in two dimensions", false, func(c *conformance.Case) *ir.Node {
			heads := floats(c, ir.Float32, 8, 4, 20).Swap(0, 1).Reshape(4, 160)
			return heads.MatMul(c.Quantized(4, 37, 160).Swap(0, 1))
		}},
		{"weights on the left", false, func(c *conformance.Case) *ir.Node {
			return c.Quantized(4, 37, 160).MatMul(floats(c, ir.Float32, 160, 12))
		}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			gpus := []func(*shader.Traits){asGPU, asAdreno, withFewRegisters}
			if !tc.quick {
				vktest.SkipUnlessLong(t)
			} else if !vktest.Long() {
				gpus = gpus[:1]
			}
			for _, gpu := range gpus {
				c := conformance.NewCase(1)
				c.Want(tc.build(c))
				withIntegerDots(t, "gemv", gpu).check(t, c)
			}
		})
	}
}

// decodingStep returns the product of the first rows of some activations with weights.
// Neither are whole numbers, so any change of order shows.
func decodingStep(rows, k int, integer bool) (*job, *ir.Node) {
	j := &job{}
	matrix := func(rows, phase int) *ir.Node {
		return input(j, func(i int) float32 { return float32(math.Sin(float64(i*i + phase))) }, rows, k)
	}
	x, w := matrix(rows, 0), matrix(36, 1)
	y := x.MatMul(w.Swap(0, 1))
	if integer {
		y = ir.NewIntegerMatMul(x.RoundToBlocks(), w.RoundToBlocks())
	}
	j.Results = []*ir.Node{y}
	return j, y
}

func TestARowHasTheSameBitsInABatchAsAlone(t *testing.T) {
	t.Parallel()
	type layer struct {
		k       int
		integer bool
	}
	cases, batches := []layer{{580, false}}, []int{5}
	if vktest.Long() {
		cases = append(cases, layer{576, true}, layer{8992, false}, layer{8992, true}) // the last two split K
		batches = []int{2, 5, 12, ir.FewRows}
	}
	f := withIntegerDots(t, "", asGPU)
	for _, tc := range cases {
		j, y := decodingStep(1, tc.k, tc.integer)
		alone := evaluate[float32](t, f, j, y)[0]
		for _, rows := range batches {
			j, y := decodingStep(rows, tc.k, tc.integer)
			require.Equal(t, alone, evaluate[float32](t, f, j, y)[0][:len(alone)], "%d rows, %+v", rows, tc)
		}
	}
}

func TestForcedIntegerGEMVConfigsGiveEqualBits(t *testing.T) {
	t.Parallel()
	vktest.SkipUnlessLong(t)
	j, y := decodingStep(2, 8992, true)
	f := withIntegerDots(t, "", asGPU)
	k, want := productsOf(t, &j.Graph, f.traits, false)[0], evaluate[float32](t, f, j, y)[0]
	configs := vkshaders.Configs(k, f.traits)
	require.Greater(t, len(configs), 3)
	for _, config := range configs[1:] {
		g := withIntegerDots(t, config, asGPU)
		require.Equal(t, config, vkshaders.Lower(k, g.traits, false).Config)
		require.Equal(t, want, evaluate[float32](t, g, j, y)[0], config)
	}
}
