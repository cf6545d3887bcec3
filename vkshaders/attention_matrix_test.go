package vkshaders_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/test/conformance"
	"github.com/reprise/reprise/internal/test/vktest"
	"github.com/reprise/reprise/vkshaders"
	"github.com/reprise/reprise/vkshaders/shader"
)

// requireMatrixUnits fails unless the forward and backward passes of a graph's attention run on them.
func (f *forced) requireMatrixUnits(t *testing.T, g *ir.Graph) {
	passes := 0
	for _, step := range planFor(t, g, f.traits, false).Steps {
		for _, d := range vkshaders.Lower(step.Kernel, f.traits, false).Dispatches {
			require.NotContains(t, []shader.Family{shader.Attention, shader.AttentionOptions}, d.Family)
			passes += ir.Flag(d.Family == shader.CooperativeAttention || d.Family == shader.CooperativeAttentionGrad)
		}
	}
	require.Contains(t, []int{1, 3}, passes)
}

func TestForcedAttentionOnMatrixUnitsAgreesWithItsDefinition(t *testing.T) {
	t.Parallel()
	for i, tc := range []struct {
		name string
		attention
	}{
		{"masked and grouped", attention{
			batch: 3, heads: 6, keyHeads: 2, queries: 23, keys: 45, width: 16, valueWidth: 7, precision: ir.HalfAttention,
			causal: true, masked: true, backward: true, lengths: []int32{1000, 30, -1}, offsets: []int32{math.MaxInt32 - 100, -2, 5},
		}},
		{"a prompt of huge queries in parts", attention{
			batch: 1, heads: 3, keyHeads: 1, queries: 30, keys: 300, width: 24, valueWidth: 24, precision: ir.HalfCacheAttention,
			causal: true, lengths: []int32{230}, offsets: []int32{200},
		}},
		{"full tiles", attention{
			batch: 32, heads: 2, keyHeads: 2, queries: 70, keys: 70, width: 32, valueWidth: 32, precision: ir.HalfAttention,
			causal: true, backward: true, lengths: []int32{70, 3, 65, 0}, offsets: []int32{0, 9, -66},
		}},
		{"vectors in several shares", attention{
			batch: 2, heads: 1, keyHeads: 1, queries: 19, keys: 75, width: 72, valueWidth: 40, precision: ir.HalfAttention,
			backward: true, lengths: []int32{75, 66}, offsets: []int32{0},
		}},
		{"the widest heads", attention{
			batch: 2, heads: 2, keyHeads: 1, queries: 19, keys: 75, width: 200, valueWidth: 256, precision: ir.HalfAttention,
			causal: true, masked: true, backward: true, lengths: []int32{75, 66}, offsets: []int32{56, 3},
		}},
		{"weights below Float16's least normal", attention{
			batch: 1, heads: 1, keyHeads: 1, queries: 9, keys: 60_000, width: 8, valueWidth: 8, precision: ir.HalfAttention,
			backward: true, lengths: []int32{60_000}, offsets: []int32{0},
		}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			if i > 1 {
				vktest.SkipUnlessLong(t)
			}
			t.Parallel()
			f := forcings["cooperative"].open(t)
			tc.check(t, f.Device, 8)
			var j job
			j.Results = tc.results(&j)
			f.requireMatrixUnits(t, &j.Graph)
		})
	}
}

// withOptionsInHalves returns the conformance suite's case of every option, in mixed precision.
func withOptionsInHalves(queries, width int, bias ir.Shape) *conformance.Case {
	c := conformance.NewCase(1)
	conformance.AttentionOptions(queries, width, ir.Float16, bias)(c)
	a, grad := c.Results[0].In[0].AttentionArgs(), c.Results[2].In[0]
	a.Precision = ir.HalfAttention
	out, logSumExp := ir.NewAttention(a)
	c.Results = nil
	c.Want(out, logSumExp)
	c.Want(ir.NewAttentionGrad(a, out, logSumExp, grad.In[len(grad.In)-1])...)
	return c
}

func TestForcedAttentionOptionsOnMatrixUnitsAgreeWithTheOracle(t *testing.T) {
	t.Parallel()
	vktest.SkipUnlessLong(t)
	for _, bias := range []ir.Shape{{1, 4, 1, 96}, {2, 1, 70, 84}} {
		t.Run(fmt.Sprint(bias), func(t *testing.T) {
			t.Parallel()
			f, c := forcings["cooperative"].open(t), withOptionsInHalves(70, 8, bias)
			// A result is a weighted mean of normal numbers, which are below 4, or a short sum of such terms.
			c.Rel, c.Abs = 2*halfRounding, 4*halfRounding
			f.requireMatrixUnits(t, &c.Graph)
			c.Check(t, f.Device)
		})
	}
}

// Without matrix units only the operands are rounded, so the tolerance is Float32's.
func TestForcedAttentionInHalvesWithoutMatrixUnits(t *testing.T) {
	t.Parallel()
	vktest.SkipUnlessLong(t)
	for name, device := range map[string]func(*shader.Traits){
		"software": asSoftware, "nine bindings": func(t *shader.Traits) { t.Software, t.Matrices, t.MaxStorageBuffers = false, nil, 9 },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			withOptionsInHalves(21, 16, ir.Shape{1, 4, 1, 48}).Check(t, open(t, device))
		})
	}
}

// The window and the offsets put the first and last keys of each block of queries in different tiles.
func TestForcedAttentionConfigsGiveEqualBits(t *testing.T) {
	t.Parallel()
	vktest.SkipUnlessLong(t)
	for _, tc := range []struct {
		precision ir.AttentionPrecision
		width     int
		configs   []shader.KernelConfig
	}{
		{ir.FullAttention, 64, []shader.KernelConfig{"staged 16 KiB", "staged 28 KiB"}},
		{ir.HalfAttention, 8, []shader.KernelConfig{"cooperative 64 rows", "cooperative 32 rows"}},
	} {
		run := func(t *testing.T, dev backend.Device, j *job) [][]float32 {
			floats := func(shape ...int) *ir.Node {
				return input(j, func(i int) float32 { return float32(math.Sin(float64(i*len(j.Params) + i))) }, shape...)
			}
			a := ir.AttentionArgs{
				Q: floats(32, 2, 100, tc.width), K: floats(32, 2, 130, tc.width), V: floats(32, 2, 130, tc.width), Precision: tc.precision, Scale: 0.125, Window: 45,
				KeyLen: input(j, func(b int) int32 { return int32(130 - b) }, 32), QueryOffset: input(j, func(b int) int32 { return int32(b) }, 32),
			}
			out, logSumExp := ir.NewAttention(a)
			return evaluate[float32](t, dev, j, append(ir.NewAttentionGrad(a, out, logSumExp, floats(out.Shape...)), out, logSumExp)...)
		}
		var first [][]float32
		for _, config := range tc.configs {
			t.Run(string(config), func(t *testing.T) {
				var j job
				f := forcing{config, asGPU}.open(t)
				got := run(t, f.Device, &j)
				for _, step := range planFor(t, &j.Graph, f.traits, false).Steps {
					if step.Kernel.Attention != nil {
						require.Equal(t, config, vkshaders.Lower(step.Kernel, f.traits, false).Config)
					}
				}
				if first == nil {
					first = got
				}
				for r := range got {
					requireEach(t, got[r], func(i int) float32 { return first[r][i] })
				}
			})
		}
	}
}
