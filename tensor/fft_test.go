package tensor_test

import (
	"fmt"
	"math"
	"math/cmplx"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/dsp/fourier"

	"github.com/reprise/reprise/tensor"
)

// PyTorch's values check short lengths. These take several passes, a large radix or Bluestein's algorithm.
func TestLongFFTsMatchGonumAndInvert(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	complexes := func(x *tensor.Tensor) (out []complex128) {
		parts, err := tensor.Values[float64](x)
		require.NoError(t, err)
		for i := 0; i < len(parts); i += 2 {
			out = append(out, complex(parts[i], parts[i+1]))
		}
		return out
	}
	relativeError := func(want, got []complex128) float64 {
		var wrong, all float64
		for i, w := range want {
			wrong, all = math.Hypot(wrong, cmplx.Abs(got[i]-w)), math.Hypot(all, cmplx.Abs(w))
		}
		return wrong / all
	}
	for _, n := range []int{61, 67, 400, 6 * 67, 1009, 37 * 41, 1 << 16} {
		x := tensor.Normal(rng, 2, n, 2)
		y, signal := x.FFT(-1), complexes(x.Select(0, 1))
		assert.Less(t, relativeError(fourier.NewCmplxFFT(n).Coefficients(nil, signal), complexes(y.Select(0, 1))), 1e-6, "length %d", n)
		assert.Less(t, relativeError(signal, complexes(y.IFFT(-1).Select(0, 1))), 1e-6, "length %d, and back", n)
	}
}

func TestWrongTransformsAndPaddingsSayWhy(t *testing.T) {
	for want, wrong := range map[string]func() *tensor.Tensor{
		"a last axis of 2":        func() *tensor.Tensor { return tensor.Ones(4, 3).FFT(0) },
		"there is no axis 1":      func() *tensor.Tensor { return tensor.Ones(4, 2).IFFT(1) },
		"the length is 0":         func() *tensor.Tensor { return tensor.Ones(4, 2).IRFFT(0, 0) },
		"from 1 to 67108864":      func() *tensor.Tensor { return tensor.Ones(1 << 27).RFFT(0) },
		"no elements to pad with": func() *tensor.Tensor { return tensor.Ones(0).PadWrap(0, 1, 0) },
		"Slice removes elements":  func() *tensor.Tensor { return tensor.Ones(3).PadReflect(0, -1, 2) },
	} {
		_, err := tensor.Try(wrong)
		assert.ErrorContains(t, err, want)
	}
}

func ExampleTensor_RFFT() {
	wave := tensor.From([]float32{3, 1, -1, 1}) // a constant, and one turn of a cosine
	spectrum := wave.RFFT(-1)
	fmt.Println(tensor.Values[float32](spectrum.Norm(-1)))
	fmt.Println(tensor.Values[float32](spectrum.IRFFT(-1, 4)))
	// Output:
	// [4 4 0] <nil>
	// [3 1 -1 1] <nil>
}
