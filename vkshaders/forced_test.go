package vkshaders_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backend"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/internal/test/conformance"
	"github.com/reprise/reprise/internal/test/vktest"
	"github.com/reprise/reprise/vkshaders"
	"github.com/reprise/reprise/vkshaders/shader"
)

// forcing is a family of matmuls, and the kind of device that it is forced on.
type forcing struct {
	force  shader.KernelConfig
	device func(*shader.Traits)
}

var forcings = map[string]forcing{
	"loose":             {"loose", asGPU},
	"direct on a GPU":   {"direct", asGPU},
	"direct on the CPU": {"direct", asSoftware},
	"staged":            {"staged", asGPU},
	"split":             {"split", asGPU},
	"gemv":              {"gemv", asGPU},
	"paired":            {"paired", asGPU},
	"cooperative":       {"cooperative", asGPU},
}

// forced is a device that runs every matmul in one family.
type forced struct {
	backend.Device
	traits shader.Traits
}

func (w forcing) open(t *testing.T) *forced {
	f := &forced{}
	f.Device = open(t, w.device, func(traits *shader.Traits) {
		traits.Force = w.force
		f.traits = *traits
	})
	if f.isCooperative() && len(f.traits.Matrices) == 0 {
		t.Skip("the device has no cooperative matrices")
	}
	if f.takesHalves() && !f.isCooperative() && !f.traits.Float16 {
		t.Skip("the device has no 16-bit floats")
	}
	return f
}

func (f *forced) isCooperative() bool {
	return strings.HasPrefix(string(f.traits.Force), "cooperative")
}

// takesHalves reports whether the family is only for Float16 operands.
func (f *forced) takesHalves() bool {
	return f.isCooperative() || strings.HasPrefix(string(f.traits.Force), "paired")
}

// asHalves makes a graph's Float32 matmuls round their operands to Float16.
func asHalves(g *ir.Graph) {
	for _, n := range g.Nodes() {
		if n.Op == ir.MatMul && n.DType == ir.Float32 {
			n.SetHalfMatMul()
		}
	}
}

// matmulsOf returns the MatMul kernels of a graph.
func productsOf(tb testing.TB, g *ir.Graph, traits shader.Traits, generic bool) []*kernel.Kernel {
	var matmuls []*kernel.Kernel
	for _, step := range planFor(tb, g, traits, generic).Steps {
		if step.Kernel.Kind == kernel.MatMul {
			matmuls = append(matmuls, step.Kernel)
		}
	}
	return matmuls
}

// check runs a case, having made sure that each matmul that the family can take
// is lowered to it, fused and not.
func (f *forced) check(t *testing.T, c *conformance.Case) {
	if f.takesHalves() {
		asHalves(&c.Graph)
	}
	taken := 0
	for _, generic := range []bool{false, true} {
		for _, k := range productsOf(t, &c.Graph, f.traits, generic) {
			dispatches := vkshaders.Lower(k, f.traits, generic).Dispatches
			switch {
			case k.Operands[0].DType == ir.Int64, f.takesHalves() && !k.Half:
				continue
			case f.traits.Force != "split":
				require.Contains(t, dispatches[0].Key, string(f.traits.Force))
			case k.Extent(kernel.K) > 32:
				require.Len(t, dispatches, 2)
			default:
				continue
			}
			taken++
		}
	}
	require.True(t, taken > 0 || f.traits.Force == "split", "no matmul was forced")
	c.Check(t, f.Device)
}

// awkwardMatMuls has few matmuls, since each is two shaders to compile. One
// has prime sizes and a batch. The other is in vec4s, crosses the edges of blocks,
// and has 4-bit weights and stores of two types. Their layouts are opposite.
func awkwardMatMuls() *conformance.Case {
	c := conformance.NewCase(1)
	m := func(shape ...int) *ir.Node { return c.Whole(ir.Float32, -3, 3, shape...) }
	y := m(36, 96).MatMul(c.Quantized(4, 68, 96).Swap(0, 1))
	y = ir.Apply(ir.Max, y, m(68).Broadcast(y.Shape))
	c.Want(m(2, 71, 19).Swap(1, 2).MatMul(m(2, 71, 37)), y, ir.Apply(ir.Less, y, y.Like(9)))
	return c
}

// edgeMatMuls has every size at or beside the edge of a tile, in every layout.
func edgeMatMuls() *conformance.Case {
	c := conformance.NewCase(1)
	for i, size := range [][3]int{{1, 1, 1}, {1, 257, 1}, {1, 136, 65}, {63, 33, 1}, {8, 264, 32}, {9, 31, 129}, {64, 64, 64}, {33, 4100, 3}} {
		m := func(rows, cols int, swap bool) *ir.Node {
			if swap {
				return c.Whole(ir.Float32, -3, 3, cols, rows).Swap(0, 1)
			}
			return c.Whole(ir.Float32, -3, 3, rows, cols)
		}
		c.Want(m(size[0], size[1], i&1 != 0).MatMul(m(size[1], size[2], i&2 != 0)))
	}
	return c
}

func TestForcedFamiliesTakeAwkwardSizes(t *testing.T) {
	t.Parallel()
	for name, w := range forcings {
		t.Run(name, func(t *testing.T) { w.open(t).check(t, awkwardMatMuls()) })
	}
}

func TestForcedFamiliesConform(t *testing.T) {
	t.Parallel()
	vktest.SkipUnlessLong(t)
	for name, w := range forcings {
		t.Run(name, func(t *testing.T) {
			f := w.open(t)
			t.Run("edges", func(t *testing.T) { f.check(t, edgeMatMuls()) })
			for name, c := range conformance.MatMuls() {
				t.Run(name, func(t *testing.T) { f.check(t, c) })
			}
		})
	}
}

// integerMatMuls has fields of both widths, sides that cross the edges of blocks,
// and fused stores. A long run adds a batch with K in two parts. Its sums are exact.
func integerMatMuls() *conformance.Case {
	c := conformance.NewCase(1)
	y := ir.NewIntegerMatMul(c.Quantized(8, 37, 96), c.Quantized(4, 67, 96))
	y = ir.Apply(ir.Max, y, c.Whole(ir.Float32, -3, 3, 67).Broadcast(y.Shape))
	batch := func(bits, rows int) *ir.Node {
		q := c.Quantized(bits, 2*rows, 544)
		return ir.NewDequantize(q.Format(), q.In[0].Reshape(2, rows, 17*bits), q.In[1].Reshape(2, rows, 17))
	}
	if c.Want(y); vktest.Long() {
		c.Want(ir.Apply(ir.Less, y, y.Like(9)), ir.NewIntegerMatMul(batch(8, 10), batch(8, 36)))
	}
	return c
}

// withIntegerDots opens a GPU that takes its integer dot matmuls for fast.
func withIntegerDots(t *testing.T, force shader.KernelConfig, gpu func(*shader.Traits)) *forced {
	f := forcing{force, func(t *shader.Traits) { gpu(t); t.FastIntegerDot = t.IntegerDot }}.open(t)
	if !f.traits.IntegerDot {
		t.Skip("the device has no integer dot products")
	}
	return f
}

func TestForcedIntegerDotsConform(t *testing.T) {
	t.Parallel()
	for _, gpu := range []func(*shader.Traits){asGPU, withFewRegisters} {
		withIntegerDots(t, "integer", gpu).check(t, integerMatMuls())
	}
}

func TestIntegerDotsAreTakenOnlyWhereTheyAreFast(t *testing.T) {
	t.Parallel()
	c, traits := conformance.NewCase(1), withIntegerDots(t, "", asGPU).traits
	c.Want(ir.NewIntegerMatMul(c.Quantized(8, 64, 96), c.Quantized(4, 64, 96)))
	k := productsOf(t, &c.Graph, traits, false)[0]
	assert.Contains(t, vkshaders.Lower(k, traits, false).Dispatches[0].Key, "integer")
	traits.FastIntegerDot = false
	assert.NotContains(t, vkshaders.Lower(k, traits, false).Dispatches[0].Key, "integer")
}

// The scales are not whole numbers, so any change of order shows.
func TestForcedIntegerConfigsGiveEqualBits(t *testing.T) {
	t.Parallel()
	vktest.SkipUnlessLong(t)
	j := &job{}
	rounded := func(rows int) *ir.Node {
		return input(j, func(i int) float32 { return float32(math.Sin(float64(i * i))) }, rows, 96).RoundToBlocks()
	}
	j.Results = []*ir.Node{ir.NewIntegerMatMul(rounded(133), rounded(133))}
	for family, open := range map[shader.KernelConfig]func(*testing.T, shader.KernelConfig) *forced{
		"integer":        func(t *testing.T, force shader.KernelConfig) *forced { return withIntegerDots(t, force, asGPU) },
		"integer-matrix": withIntegerMatrices,
	} {
		t.Run(string(family), func(t *testing.T) {
			result, f := j.Results[0], open(t, family)
			k := productsOf(t, &j.Graph, f.traits, false)[0]
			require.Contains(t, vkshaders.Lower(k, f.traits, false).Config, string(family)+" ")
			want := evaluate[float32](t, f, j, result)[0]
			for _, config := range vkshaders.Configs(k, f.traits)[1:] {
				g := open(t, config)
				require.Equal(t, config, vkshaders.Lower(k, g.traits, false).Config)
				requireEach(t, evaluate[float32](t, g, j, result)[0], func(i int) float32 { return want[i] })
			}
		})
	}
}

// Software drivers have tilings of their own for decoding, by the weights' form.
func TestForcedThinMatMulsReadWholeWords(t *testing.T) {
	t.Parallel()
	c := conformance.NewCase(1)
	x := c.Whole(ir.Float32, -3, 3, 1, 160)
	c.Want(x.MatMul(c.Quantized(8, 70, 160).Swap(0, 1)), x.MatMul(c.Quantized(4, 160, 96)),
		x.MatMul(c.Whole(ir.BFloat16, -3, 3, 70, 160).Cast(ir.Float32).Swap(0, 1)))
	for _, name := range []string{"direct on the CPU", "gemv"} {
		t.Run(name, func(t *testing.T) { forcings[name].open(t).check(t, c) })
	}
}

// The operands are not whole numbers, so any change of order shows. A short run
// takes the last config that is listed, and a long one all of them.
func TestForcedConfigsAndLayoutsGiveEqualBits(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		forcing
		matmul
	}{
		"GPU":         {forcings["staged"], matmul{m: 130, k: 70, n: 132}},
		"CPU":         {forcings["direct on the CPU"], matmul{m: 35, k: 70, n: 68}},
		"gemv":        {forcings["gemv"], matmul{m: 3, k: 580, n: 132}},
		"paired":      {forcings["paired"], matmul{m: 132, k: 71, n: 136}},
		"cooperative": {forcings["cooperative"], matmul{m: 132, k: 72, n: 132}},
	} {
		t.Run(name, func(t *testing.T) {
			f := tc.open(t)
			build := func(p matmul) (*job, *ir.Node) {
				j, result := p.build()
				if j.Results = []*ir.Node{result}; f.takesHalves() {
					asHalves(&j.Graph)
				}
				return j, result
			}
			j, result := build(tc.matmul)
			want := evaluate[float32](t, f, j, result)[0]
			tc.requireNear(t, want, f.takesHalves())

			// The other layout holds the same numbers.
			other := tc.matmul
			other.swapA, other.swapB = true, true
			j, result = build(other)
			k := productsOf(t, &j.Graph, f.traits, false)[0]
			configs := vkshaders.Configs(k, f.traits)
			require.Greater(t, len(configs), 1)
			if !vktest.Long() {
				configs = configs[len(configs)-1:]
			}
			for _, config := range configs {
				g := forcing{config, tc.device}.open(t)
				require.Equal(t, config, vkshaders.Lower(k, g.traits, false).Config)
				got := evaluate[float32](t, g, j, result)[0]
				assert.True(t, slices.EqualFunc(want, got, func(a, b float32) bool { return math.Float32bits(a) == math.Float32bits(b) }), config)
			}
		})
	}
}
