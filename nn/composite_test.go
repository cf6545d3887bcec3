package nn_test

import (
	"math"
	"math/cmplx"
	"math/rand/v2"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/dsp/fourier"

	"github.com/reprise/reprise/checkpoint"
	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

func TestTransformsOfEveryKindOfLengthMatchGonum(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	assertClose := func(want []complex128, got []float32, name string, n int) {
		parts := len(got) / len(want)
		var wrong, all float64
		for i, w := range want {
			z := complex(float64(got[parts*i]), float64(parts-1)*float64(got[parts*i+parts-1]))
			wrong, all = math.Hypot(wrong, cmplx.Abs(z-w)), math.Hypot(all, cmplx.Abs(w))
		}
		assert.Less(t, wrong/all, 5e-7, "%s of length %d", name, n)
	}
	for _, n := range []int{1, 2, 3, 4, 7, 30, 32, 61, 67, 134, 400, 1024, 4096, 4098, 4099, 75 * 77} {
		for _, signals := range []int{1, min(67, 20_000/n)} {
			x := tensor.Normal(rng, signals, n, 2)
			last := func(x *tensor.Tensor) []float32 { return enginetest.Floats(t, x.Select(0, signals-1)) }
			signal, reals := make([]complex128, n), make([]complex128, n)
			for i, v := 0, last(x); i < n; i++ {
				signal[i], reals[i] = complex(float64(v[2*i]), float64(v[2*i+1])), complex(float64(v[2*i]), 0)
			}
			peer := fourier.NewCmplxFFT(n)
			assertClose(peer.Coefficients(nil, signal), last(x.FFT(1)), "FFT", n)
			assertClose(peer.Sequence(nil, signal), last(x.IFFT(1).Scale(float64(n))), "IFFT", n)
			assertClose(peer.Coefficients(nil, reals)[:n/2+1], last(x.Select(2, 0).RFFT(1)), "RFFT", n)
			for i := range n/2 + 1 { // the spectrum of a real signal is its own conjugate, backwards
				if signal[(n-i)%n] = cmplx.Conj(signal[i]); 2*i%n == 0 {
					signal[i] = complex(real(signal[i]), 0)
				}
			}
			assertClose(peer.Sequence(nil, signal), last(x.IRFFT(1, n).Scale(float64(n))), "IRFFT", n)
		}
	}
}

// The planner must know these ops' definitions again, however they come to it.
func TestCompositeOpsHaveTheSameBitsInEveryMode(t *testing.T) {
	type T = *tensor.Tensor
	x := tensor.Normal(rand.New(rand.NewPCG(1, 2)), 150, 134)
	for name, op := range map[string]func(T) T{
		"CumProd":                  func(x T) T { return x.Scale(0.1).AddScalar(1).CumProd(1) },
		"FFT":                      func(x T) T { return x.Reshape(134, 75, 2).FFT(1) },
		"RFFT":                     func(x T) T { return x.RFFT(1).Tanh().IRFFT(1, 120) },
		"a long RFFT down columns": func(x T) T { return x.Reshape(6700, 3).Slice(0, 0, 4200).RFFT(0) },
	} {
		run := func(threads int, mode engine.Mode, recomputed, exported bool) []float32 {
			e, err := engine.Open(engine.Device("cpu"), engine.Threads(threads))
			require.NoError(t, err)
			defer func() { assert.NoError(t, e.Close()) }()
			f := engine.Compile(e, func(s *tensor.Scope, x T) T {
				layer := func(*tensor.Scope) T { return op(x).Sin() } // whose gradient needs the op's result
				y := layer(s)
				if recomputed {
					y = checkpoint.Run(s, layer)
				}
				return tensor.Concat(0, y.Flatten(0), tensor.Grad(y.Sum(), x)[0].Flatten(0))
			}, engine.DefaultMode(mode))
			if exported {
				path := filepath.Join(t.TempDir(), "f")
				require.NoError(t, engine.Export(t.Context(), path, nil, f.Entry("f", x)))
				archive, err := engine.LoadArchive(path)
				require.NoError(t, err)
				f, err = engine.Import[T, T](e, archive, "f")
				require.NoError(t, err)
			}
			y, err := f.Call(t.Context(), x)
			require.NoError(t, err)
			return enginetest.Floats(t, y)
		}
		want := run(1, engine.Compiled, false, false)
		assert.True(t, assert.ObjectsAreEqual(want, run(3, engine.Eager, false, false)), "%s, eager", name)
		assert.True(t, assert.ObjectsAreEqual(want, run(2, engine.Eager, true, false)), "%s, eager and recomputed", name)
		assert.True(t, assert.ObjectsAreEqual(want, run(3, engine.Captured, true, false)), "%s, recomputed", name)
		assert.True(t, assert.ObjectsAreEqual(want, run(2, engine.Compiled, false, true)), "%s, exported", name)
	}
}

func TestUnevenMaxPoolsChooseTheFirstMaximumOrTheLastNaN(t *testing.T) {
	const channels, height, width = 40, 7, 5
	rng := rand.New(rand.NewPCG(1, 2))
	values := make([]float32, channels*height*width)
	for i := range values {
		values[i] = []float32{0, 1, 1, 2, float32(math.Inf(-1)), float32(math.NaN())}[rng.IntN(5+i/(height*width)%2)]
	}
	e, err := engine.Open(engine.Device("cpu"))
	require.NoError(t, err)
	defer func() { assert.NoError(t, e.Close()) }()
	for _, sizes := range [][]int{{3, 2}, {7, 3}, {2, 1}, {9, 8}} {
		want := make([]float32, len(values))
		for out := range channels * sizes[0] * sizes[1] {
			c, i, j, best := out/sizes[1]/sizes[0], out/sizes[1]%sizes[0], out%sizes[1], -1
			for row := i * height / sizes[0]; row*sizes[0] < (i+1)*height; row++ {
				for col := j * width / sizes[1]; col*sizes[1] < (j+1)*width; col++ {
					if at := (c*height+row)*width + col; best < 0 || values[at] > values[best] || math.IsNaN(float64(values[at])) {
						best = at
					}
				}
			}
			want[best]++
		}
		got, err := engine.Compile(e, func(_ *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
			return tensor.Grad(nn.AdaptiveMaxPool(x, sizes...).Sum(), x)[0]
		}).Call(t.Context(), tensor.From(values, 2, channels/2, height, width))
		require.NoError(t, err)
		assert.Equal(t, want, enginetest.Floats(t, got), "sizes %v", sizes)
	}
}
