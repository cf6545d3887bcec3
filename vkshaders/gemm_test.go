package vkshaders_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/backend/vulkan"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/test/conformance"
	"github.com/reprise/reprise/internal/test/vktest"
	"github.com/reprise/reprise/vkshaders"
	"github.com/reprise/reprise/vkshaders/shader"
)

type matmul struct {
	m, k, n      int
	swapA, swapB bool
}

// operands returns random elements for the two matrices, in row-major order.
func (p matmul) operands() (a, b []float32) {
	rng := rand.New(rand.NewPCG(1, 2))
	draw := func(int) float32 { return rng.Float32() - 0.5 }
	return tabulate(p.m*p.k, draw), tabulate(p.k*p.n, draw)
}

// build returns the matmul of the operands, each stored by rows unless it is swapped.
func (p matmul) build() (*job, *ir.Node) {
	j := &job{}
	matrix := func(values []float32, rows, cols int, swap bool) *ir.Node {
		if swap {
			return input(j, func(i int) float32 { return values[i%rows*cols+i/rows] }, cols, rows).Swap(0, 1)
		}
		return input(j, func(i int) float32 { return values[i] }, rows, cols)
	}
	a, b := p.operands()
	return j, matrix(a, p.m, p.k, p.swapA).MatMul(matrix(b, p.k, p.n, p.swapB))
}

// requireNear compares some of a result with sums in float64, of operands that are
// rounded to Float16 if half is set.
func (p matmul) requireNear(t *testing.T, got []float32, half bool) {
	round := func(x float32) float64 {
		if half {
			return ir.Float16.Float64(ir.Float16.Scalar(float64(x)))
		}
		return float64(x)
	}
	a, b := p.operands()
	for i := len(got) - 1; i >= 0; i -= 1 + len(got)/1000 {
		var sum float64
		for k := range p.k {
			sum += round(a[i/p.n*p.k+k]) * round(b[k*p.n+i%p.n])
		}
		require.InDelta(t, sum, got[i], 1e-5)
	}
}

func TestDefaultTilesGiveThePlainKernelsBits(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		name   string
		device func(*shader.Traits)
		matmul
	}{
		{"GPU, 128×128", func(t *shader.Traits) { t.Software, t.VendorID = false, nvidia }, matmul{m: 1412, k: 20, n: 1412, swapA: true}},
		{"GPU, 64×64", asGPU, matmul{m: 771, k: 19, n: 770, swapB: true}},
		{"GPU, few registers", withFewRegisters, matmul{m: 131, k: 19, n: 130, swapB: true}},
		{"GPU, direct in few registers", func(t *shader.Traits) { t.Software, t.VendorID = false, arm }, matmul{m: 131, k: 19, n: 130}},
		{"GPU, thin", asGPU, matmul{m: 1100, k: 50, n: 5}},
		{"software, large", asSoftware, matmul{m: 1001, k: 272, n: 1003, swapB: true}},
		{"software, thin", asSoftware, matmul{m: 300, k: 50, n: 5, swapA: true}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			j, result := tc.build()
			plain := evaluate[float32](t, open(t, tc.device, asPlain), j, result)[0]
			tc.requireNear(t, plain, false)
			requireEach(t, evaluate[float32](t, open(t, tc.device), j, result)[0], func(i int) float32 { return plain[i] })
		})
	}
}

func TestTilesLoadPaddedPatches(t *testing.T) {
	t.Parallel()
	for _, device := range []func(*shader.Traits){asGPU, asSoftware} {
		c := conformance.NewCase(1)
		x := c.Whole(ir.Float32, -3, 3, 9, 3, 7, 8).Pad(2, 1, 1).Pad(3, 1, 1)
		patches := x.Window(2, 3, 1, 1).Window(3, 3, 1, 1).Permute(0, 2, 3, 1, 4, 5).Reshape(504, 27)
		c.Want(patches.MatMul(c.Whole(ir.Float32, -3, 3, 27, 20)))
		c.Check(t, open(t, device))
	}
}

// A prefetch runs a prologue in two parts, and these have the most to carry between
// them: vec8s of both 16-bit types, bounds, and an address that is itself loaded.
func TestForcedPrefetchesRunEveryPrologue(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"staged", "paired"} {
		t.Run(name, func(t *testing.T) {
			c := conformance.NewCase(1)
			m := func(dt ir.DType, shape ...int) *ir.Node { return c.Whole(dt, -3, 3, shape...) }
			padded := m(ir.Float16, 35, 40).Pad(0, 2, 1).Pad(1, 8, 8).Cast(ir.Float32)
			picked := m(ir.Float16, 9, 23).Gather(0, c.Whole(ir.Int32, 0, 8, 37, 23)).Cast(ir.Float32)
			c.Want(padded.MatMul(m(ir.BFloat16, 56, 72).Cast(ir.Float32)), m(ir.Float32, 18, 37).MatMul(picked))
			forcings[name].open(t).check(t, c)
		})
	}
}

func TestAConvolutionAndItsWeightGradientHaveConfigs(t *testing.T) {
	t.Parallel()
	x, w, g := ir.NewParam(ir.Float32, ir.Shape{8, 64, 28, 28}), ir.NewParam(ir.Float32, ir.Shape{64, 576}), ir.NewParam(ir.Float32, ir.Shape{64, 6272})
	patches := x.Pad(2, 1, 1).Pad(3, 1, 1).Window(2, 3, 1, 1).Window(3, 3, 1, 1).Permute(1, 4, 5, 0, 2, 3).Reshape(576, 6272)
	matmuls := productsOf(t, &ir.Graph{Params: []*ir.Node{x, w, g}, Results: []*ir.Node{w.MatMul(patches), g.MatMul(patches.Swap(0, 1))}}, gpu, false)
	require.Len(t, matmuls, 2)
	for _, k := range matmuls {
		problem, ok := vkshaders.ProblemOf(k, gpu, false)
		require.True(t, ok)
		assert.Greater(t, len(problem.Configs), 4)
	}
}

func BenchmarkMatMul(b *testing.B) {
	for _, tc := range []struct {
		name  string
		plain bool
		matmul
	}{
		{"plain", true, matmul{m: 1024, k: 1024, n: 1024}},
		{"tiled", false, matmul{m: 1024, k: 1024, n: 1024}},
		{"left transposed", false, matmul{m: 1024, k: 1024, n: 1024, swapA: true}},
		{"right transposed", false, matmul{m: 1024, k: 1024, n: 1024, swapB: true}},
		{"odd", false, matmul{m: 1001, k: 999, n: 1003}},
		{"shallow", false, matmul{m: 1024, k: 128, n: 512}},
		{"plain vector", true, matmul{m: 1, k: 576, n: 1536, swapB: true}},
		{"gemv", false, matmul{m: 1, k: 576, n: 1536, swapB: true}},
		{"plain vector across", true, matmul{m: 1, k: 576, n: 1536}},
		{"gemv across", false, matmul{m: 1, k: 576, n: 1536}},
	} {
		b.Run(tc.name, func(b *testing.B) {
			j, result := tc.build()
			l := j.start(b, vktest.Open(b, vktest.Config{Config: vulkan.Config{Plain: tc.plain}}), result)
			for b.Loop() {
				require.NoError(b, l.Run(b.Context(), l.params, l.results))
			}
			b.ReportMetric(2*float64(tc.m*tc.k*tc.n)*float64(b.N)/float64(b.Elapsed().Nanoseconds()), "GFLOP/s")
		})
	}
}
