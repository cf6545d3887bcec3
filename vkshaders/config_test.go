package vkshaders_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/graph"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/kernel"
	"github.com/reprise/reprise/graph/plan"
	"github.com/reprise/reprise/internal/test/vktest"
	"github.com/reprise/reprise/vkshaders"
	"github.com/reprise/reprise/vkshaders/shader"
)

const amd, apple, nvidia, arm, broadcom, qualcomm, intel = 0x1002, 0x106b, 0x10de, 0x13b5, 0x14e4, 0x5143, 0x8086

// kernel returns that of the matmul, with operands of some type.
func (p matmul) kernel(t *testing.T, dt ir.DType) *kernel.Kernel {
	var g ir.Graph
	matrix := func(rows, cols int, swap bool) *ir.Node {
		if swap {
			g.Params = append(g.Params, ir.NewParam(dt, ir.Shape{cols, rows}))
			return g.Params[len(g.Params)-1].Swap(0, 1)
		}
		g.Params = append(g.Params, ir.NewParam(dt, ir.Shape{rows, cols}))
		return g.Params[len(g.Params)-1]
	}
	g.Results = []*ir.Node{matrix(p.m, p.k, p.swapA).MatMul(matrix(p.k, p.n, p.swapB))}
	return productsOf(t, &g, gpu, false)[0]
}

// withMatrices returns a GPU with cooperative matrices.
func withMatrices(vendor uint32, subgroup int, shapes ...shader.MatrixShape) shader.Traits {
	t := gpu
	t.VendorID, t.MinSubgroup, t.MaxSubgroup, t.Matrices = vendor, subgroup, subgroup, shapes
	return t
}

func TestEachVendorHasItsDefault(t *testing.T) {
	t.Parallel()
	square := matmul{m: 2048, k: 2048, n: 2048}
	for vendor, want := range map[uint32][2]string{
		amd:      {"staged 128x128", "cooperative"},
		apple:    {"staged 64x64", "staged"},
		nvidia:   {"staged 128x128", "cooperative"},
		arm:      {"direct 32x32", "direct"},
		broadcom: {"staged 32x32", "staged"},
		qualcomm: {"staged 64x64", "staged"},
		intel:    {"staged 64x64", "cooperative"},
		0x1234:   {"staged 64x64", "staged"},
	} {
		traits := withMatrices(vendor, 32, shader.MatrixShape{M: 16, N: 16, K: 16})
		for i, dt := range []ir.DType{ir.Float32, ir.Float16} {
			assert.Contains(t, vkshaders.Lower(square.kernel(t, dt), traits, false).Config, want[i], "vendor %#x, %v", vendor, dt)
		}
	}
}

func TestConfigsAreTakenByName(t *testing.T) {
	t.Parallel()
	software, least := gpu, gpu
	asSoftware(&software)
	leastAllowed(&least)
	for _, traits := range []shader.Traits{gpu, software, least} {
		for _, p := range []matmul{{m: 512, k: 2048, n: 256}, {m: 1, k: 576, n: 1536, swapB: true}, {m: 576, k: 1536, n: 8}} {
			k := p.kernel(t, ir.Float32)
			configs, usual := vkshaders.Configs(k, traits), vkshaders.Lower(k, traits, false)
			require.Greater(t, len(configs), 1)
			assert.LessOrEqual(t, len(configs), 10)
			assert.Equal(t, configs[0], usual.Config)
			assert.Equal(t, configs[0], vkshaders.LowerAs(k, traits, false, "staged 3x3x3 3x3").Config)
			keys := map[string]bool{}
			for _, config := range configs {
				launch := vkshaders.LowerAs(k, traits, false, config)
				assert.Equal(t, config, launch.Config)
				assert.Equal(t, usual.Scratch, launch.Scratch)
				keys[launch.Dispatches[0].Key] = true
			}
			assert.Len(t, keys, len(configs))
		}
	}
}

func TestATinyMatMulHasOneConfig(t *testing.T) {
	t.Parallel()
	k := matmul{m: 4, k: 4, n: 4}.kernel(t, ir.Float32)
	assert.Nil(t, vkshaders.Configs(k, gpu))
	assert.Empty(t, vkshaders.LowerAs(k, gpu, false, "staged 32x32x16 4x4").Config)
}

func TestWhichKernelsShareAProblem(t *testing.T) {
	t.Parallel()
	type param = func(ir.DType, ...int) *ir.Node
	type build = func(param) *ir.Node
	keyOf := func(f build, generic bool) string {
		var g ir.Graph
		g.Results = []*ir.Node{f(func(dt ir.DType, shape ...int) *ir.Node {
			g.Params = append(g.Params, ir.NewParam(dt, shape))
			return g.Params[len(g.Params)-1]
		})}
		p, err := graph.Build(&g, plan.Options{Target: vkshaders.Target(gpu), Generic: generic})
		require.NoError(t, err)
		require.Len(t, p.Steps, 1)
		problem, ok := vkshaders.ProblemOf(p.Steps[0].Kernel, gpu, generic)
		require.True(t, ok)
		return problem.Key
	}
	const f32 = ir.Float32
	rows := func(m int) build { return func(p param) *ir.Node { return p(f32, m, 128).MatMul(p(f32, 128, 256)) } }
	unary := func(op ir.Op) build { return func(p param) *ir.Node { return ir.Apply(op, p(f32, 1<<20)) } }
	usual := rows(512)
	for name, c := range map[string]struct {
		a, b          build
		generic, same bool
	}{
		"an activation": {usual, func(p param) *ir.Node { return ir.Apply(ir.Tanh, usual(p)) }, false, true},
		"a bias": {usual, func(p param) *ir.Node {
			return ir.Apply(ir.Add, p(f32, 1, 256).Broadcast(ir.Shape{512, 256}), usual(p))
		}, false, true},
		"another size":   {usual, rows(500), false, false},
		"another layout": {usual, func(p param) *ir.Node { return p(f32, 512, 128).MatMul(p(f32, 256, 128).Swap(0, 1)) }, false, false},
		"another type":   {usual, func(p param) *ir.Node { return p(f32, 512, 128).MatMul(p(ir.BFloat16, 128, 256).Cast(f32)) }, false, false},

		"a dynamic axis, a little shorter": {usual, rows(500), true, true},
		"a dynamic axis, much longer":      {usual, rows(1500), true, false},

		"elementwise, another op":     {unary(ir.Neg), unary(ir.Tanh), false, true},
		"elementwise, one more input": {unary(ir.Neg), func(p param) *ir.Node { return ir.Apply(ir.Add, p(f32, 1<<20), p(f32, 1<<20)) }, false, false},
	} {
		assert.Equal(t, c.same, keyOf(c.a, c.generic) == keyOf(c.b, c.generic), name)
	}
}

func TestElementwiseConfigsGiveEqualBits(t *testing.T) {
	t.Parallel()
	var j job
	x := input(&j, rough, 1<<18+4) // no workgroup's size divides it
	j.Results = []*ir.Node{ir.Apply(ir.Add, ir.Apply(ir.Mul, x, x), ir.Apply(ir.Tanh, x))}
	want := evaluate[float32](t, open(t, asPlain), &j, j.Results...)[0]
	k := planFor(t, &j.Graph, gpu, false).Steps[0].Kernel
	configs := vkshaders.Configs(k, gpu)
	require.Equal(t, []shader.KernelConfig{"elementwise 128x4", "elementwise 256x4", "elementwise 64x4", "elementwise 256x1"}, configs)
	for _, config := range configs {
		f := forcing{config, asGPU}.open(t)
		require.Equal(t, config, vkshaders.Lower(k, f.traits, false).Config)
		requireEach(t, evaluate[float32](t, f, &j, j.Results...)[0], func(i int) float32 { return want[i] })
	}
}

// The sizes are those of SmolLM2 with 135M and 360M parameters.
func TestDecodingTakesOneDispatchForEachMatMul(t *testing.T) {
	t.Parallel()
	software := gpu
	asSoftware(&software)
	for _, size := range [][2]int{{576, 192}, {576, 576}, {576, 1536}, {1536, 576}, {576, 49152}, {960, 320}, {2560, 960}} {
		for _, swap := range []bool{false, true} {
			k := matmul{m: 1, k: size[0], n: size[1], swapB: swap}.kernel(t, ir.Float32)
			launch := vkshaders.Lower(k, gpu, false)
			assert.Contains(t, launch.Config, "gemv", size)
			assert.Len(t, launch.Dispatches, 1, size)
			assert.Len(t, vkshaders.Lower(k, software, false).Dispatches, 1, size)
		}
	}
}

func TestCooperativeCodeIsValidInEveryShape(t *testing.T) {
	t.Parallel()
	validate := vktest.SPIRVChecker(t)
	for _, tc := range []struct {
		shape    shader.MatrixShape
		subgroup int
	}{
		{shader.MatrixShape{M: 16, N: 16, K: 16}, 32},
		{shader.MatrixShape{M: 16, N: 16, K: 16}, 64},
		{shader.MatrixShape{M: 16, N: 8, K: 8}, 32},
		{shader.MatrixShape{M: 8, N: 16, K: 16}, 16},
		{shader.MatrixShape{M: 8, N: 8, K: 16}, 8},
	} {
		t.Run(fmt.Sprint(tc), func(t *testing.T) {
			// No tiling suits the first shape.
			traits := withMatrices(intel, tc.subgroup, shader.MatrixShape{M: 64, N: 64, K: 64}, tc.shape)
			k := matmul{m: 300, k: 1001, n: 263, swapB: true}.kernel(t, ir.Float16)
			configs := vkshaders.Configs(k, traits)
			require.Greater(t, len(configs), 1)
			assert.False(t, slices.ContainsFunc(configs, func(c shader.KernelConfig) bool { return !strings.HasPrefix(string(c), "cooperative") }))
			for i, config := range configs {
				d := vkshaders.LowerAs(k, traits, i%2 == 1, config).Dispatches[0]
				assert.Equal(t, tc.subgroup, d.Subgroup)
				validate(d.Code())
			}
		})
	}
}

func TestAdrenosLargeShapesHaveValidCooperativeCode(t *testing.T) {
	t.Parallel()
	validate, k := vktest.SPIRVChecker(t), matmul{m: 300, k: 1001, n: 263}.kernel(t, ir.Float16)
	for _, n := range []int{16, 32, 64} {
		traits := withMatrices(qualcomm, 64, shader.MatrixShape{M: 64, N: n, K: 16})
		traits.Force = "cooperative"
		d := vkshaders.Lower(k, traits, false).Dispatches[0]
		assert.Equal(t, 64, d.Subgroup, "only a cooperative matmul chooses its subgroups")
		validate(d.Code())
	}
}
