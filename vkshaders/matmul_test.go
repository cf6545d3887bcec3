package vkshaders_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/conformance"
	"github.com/reprise/reprise/internal/ir"
	"github.com/reprise/reprise/internal/shader"
	"github.com/reprise/reprise/internal/vktest"
)

type product struct {
	m, k, n      int
	swapA, swapB bool
}

// build returns the product of two random matrices, and their elements.
func (p product) build() (j *job, result *ir.Node, a, b func(row, col int) float32) {
	j = &job{}
	rng := rand.New(rand.NewPCG(1, 2))
	matrix := func(rows, cols int, swap bool) (*ir.Node, func(row, col int) float32) {
		values := tabulate(rows*cols, func(int) float32 { return rng.Float32() - 0.5 })
		at := func(i int) float32 { return values[i] }
		if swap {
			return input(j, at, cols, rows).Swap(0, 1), func(row, col int) float32 { return values[col*rows+row] }
		}
		return input(j, at, rows, cols), func(row, col int) float32 { return values[row*cols+col] }
	}
	x, a := matrix(p.m, p.k, p.swapA)
	y, b := matrix(p.k, p.n, p.swapB)
	return j, x.MatMul(y), a, b
}

func TestEveryTilingGivesThePlainKernelsBits(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		name   string
		device func(*shader.Traits)
		product
	}{
		{"GPU, 128×128", asGPU, product{m: 1412, k: 20, n: 1412, swapA: true}},
		{"GPU, 64×64", asGPU, product{m: 771, k: 19, n: 770, swapB: true}},
		{"GPU, thin", asGPU, product{m: 1100, k: 50, n: 5}},
		{"software, large", asSoftware, product{m: 1001, k: 272, n: 1003, swapB: true}},
		{"software, thin", asSoftware, product{m: 300, k: 50, n: 5, swapA: true}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			j, result, a, b := tc.build()
			plain := evaluate[float32](t, open(t, tc.device, asPlain), j, result)[0]
			for i := len(plain) - 1; i >= 0; i -= 997 {
				var sum float64
				for k := range tc.k {
					sum += float64(a(i/tc.n, k)) * float64(b(k, i%tc.n))
				}
				require.InDelta(t, sum, plain[i], 1e-5)
			}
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

func BenchmarkMatMul(b *testing.B) {
	for _, tc := range []struct {
		name  string
		plain bool
		product
	}{
		{"plain", true, product{m: 1024, k: 1024, n: 1024}},
		{"tiled", false, product{m: 1024, k: 1024, n: 1024}},
		{"left transposed", false, product{m: 1024, k: 1024, n: 1024, swapA: true}},
		{"right transposed", false, product{m: 1024, k: 1024, n: 1024, swapB: true}},
		{"odd", false, product{m: 1001, k: 999, n: 1003}},
		{"shallow", false, product{m: 1024, k: 128, n: 512}},
		{"plain vector", true, product{m: 1, k: 576, n: 1536, swapB: true}},
		{"vector", false, product{m: 1, k: 576, n: 1536, swapB: true}},
	} {
		b.Run(tc.name, func(b *testing.B) {
			j, result, _, _ := tc.build()
			l := j.start(b, vktest.Open(b, shader.Config{Plain: tc.plain}), result)
			for b.Loop() {
				require.NoError(b, l.Run(l.params, l.results))
			}
			b.ReportMetric(2*float64(tc.m*tc.k*tc.n)*float64(b.N)/float64(b.Elapsed().Nanoseconds()), "GFLOP/s")
		})
	}
}
