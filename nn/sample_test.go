package nn_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/internal/test/fixture"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

// PyTorch's values and gradients of these functions are checked in internal/test/conformance.

func TestSamplingAtTheExtremes(t *testing.T) {
	inf := math.Inf(1)
	x, far := tensor.From([]float64{inf, 2, 3, 5}, 1, 1, 4), tensor.From([]float64{-inf, -3, 1e30}, 1, 3, 1)
	fixture.Equal(t, tensor.Zeros(1, 1, 3), nn.GridSample(x, far), fixture.Tolerance{}, "padding is zero, whatever is at the edge")
	step := tensor.From([]uint8{0, 0, 255, 255})
	fixture.Equal(t, tensor.From([]uint8{0, 0, 0, 58, 197, 255, 255, 255}), nn.Resize(step, []int{8}, nn.Cubic()), fixture.Tolerance{}, "bytes saturate")
}

// PyTorch's values check small grids, whose taps are summed by a reduction. Those of a large one are added one by one.
func TestALargeGridSamplesAsItsRowsDo(t *testing.T) {
	rng := newRand()
	x, grid := tensor.Normal(rng, 2, 3, 5, 7), tensor.Normal(rng, 2, 2, 150, 2)
	for _, opts := range [][]nn.SampleOption{nil, {nn.ReflectionPadding()}} {
		row := func(i int) *tensor.Tensor { return nn.GridSample(x, grid.Slice(1, i, i+1), opts...) }
		withGrads := func(y *tensor.Tensor) []*tensor.Tensor { return append(tensor.Grad(y.Square().Sum(), x, grid), y) }
		want := withGrads(tensor.Concat(2, row(0), row(1)))
		for i, got := range withGrads(nn.GridSample(x, grid, opts...)) {
			assert.InDeltaSlice(t, enginetest.Floats(t, want[i]), enginetest.Floats(t, got), 1e-4)
		}
	}
}

func TestWrongSamplingSaysWhy(t *testing.T) {
	x, theta := tensor.Ones(1, 1, 2, 2), tensor.Ones(1, 2, 3)
	for want, wrong := range map[string]func() *tensor.Tensor{
		"there are 0 sizes":     func() *tensor.Tensor { return nn.Resize(x, nil) },
		"negative size":         func() *tensor.Tensor { return nn.Resize(x, []int{-1}) },
		"which is the limit":    func() *tensor.Tensor { return nn.Resize(x, []int{1 << 29}) },
		"is empty":              func() *tensor.Tensor { return nn.Resize(tensor.Ones(0), []int{2}) },
		"are for GridSample":    func() *tensor.Tensor { return nn.Resize(x, []int{2}, nn.BorderPadding()) },
		"not for Nearest":       func() *tensor.Tensor { return nn.Resize(x, []int{2}, nn.Nearest(), nn.Antialias()) },
		"a coordinate for each": func() *tensor.Tensor { return nn.GridSample(x, tensor.Ones(1, 2, 2, 3)) },
		"is for Resize":         func() *tensor.Tensor { return nn.GridSample(x, x, nn.Antialias()) },
		"must be [batch, 3, 4]": func() *tensor.Tensor { return nn.AffineGrid(theta, []int{2, 2, 2}) },
		"its only option":       func() *tensor.Tensor { return nn.AffineGrid(theta, []int{2, 2}, nn.Cubic()) },
	} {
		_, err := tensor.Try(wrong)
		assert.ErrorContains(t, err, want)
	}
}

func ExampleResize() {
	x := tensor.From([]float32{0, 4})
	fmt.Println(tensor.Values[float32](nn.Resize(x, []int{4})))
	fmt.Println(tensor.Values[float32](nn.Resize(x, []int{5}, nn.AlignCorners())))
	// Output:
	// [0 1 3 4] <nil>
	// [0 1 2 3 4] <nil>
}

func ExampleGridSample() {
	image := tensor.From([]float32{1, 2, 3, 4}, 1, 1, 2, 2)
	mirror := tensor.From([]float32{-1, 0, 0, 0, 1, 0}, 1, 2, 3)
	fmt.Println(tensor.Values[float32](nn.GridSample(image, nn.AffineGrid(mirror, []int{2, 2}))))
	// Output: [2 1 4 3] <nil>
}

// BenchmarkSampling times resizes, grid sampling and transforms on the CPU.
func BenchmarkSampling(b *testing.B) {
	type unary = func(*tensor.Tensor) *tensor.Tensor
	resize := func(size int, opts ...nn.SampleOption) unary {
		return func(x *tensor.Tensor) *tensor.Tensor { return nn.Resize(x, []int{size, size}, opts...) }
	}
	for _, c := range []struct {
		name  string
		shape []int
		fn    unary
	}{
		{"nearest 2x", []int{1, 64, 128, 128}, resize(256, nn.Nearest())},
		{"linear 2x", []int{1, 64, 128, 128}, resize(256)},
		{"cubic 2x", []int{1, 64, 128, 128}, resize(256, nn.Cubic())},
		{"antialiased photo", []int{1, 3, 1080, 1920}, resize(224, nn.Antialias())},
		{"grid", []int{1, 64, 128, 128}, func(x *tensor.Tensor) *tensor.Tensor {
			return nn.GridSample(x, x.Slice(1, 0, 2).Permute(0, 2, 3, 1).Scale(0.3))
		}},
		{"spectrogram", []int{3000, 400}, func(x *tensor.Tensor) *tensor.Tensor { return x.RFFT(-1) }},
	} {
		x := tensor.NewVariable(tensor.Normal(newRand(), c.shape...))
		f := engine.Compile(enginetest.Open(b, "cpu"), func(s *tensor.Scope, _ struct{}) *tensor.Tensor { return c.fn(x.Get(s)) },
			engine.TraceOnce(), engine.BorrowResults(), engine.DefaultMode(engine.Captured))
		b.Run(c.name, func(b *testing.B) {
			_, err := f.Call(b.Context(), struct{}{})
			for err == nil && b.Loop() {
				_, err = f.Call(b.Context(), struct{}{})
			}
			require.NoError(b, err)
		})
	}
}
