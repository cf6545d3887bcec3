package nn_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/internal/test/fixture"
	"github.com/reprise/reprise/internal/test/vktest"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

// geometry is a convolution along two axes, of a batch of two.
type geometry struct {
	nn.Conv2D
	in, out              int // channels in a group
	size, length, counts [2]int
}

func drawGeometry(rng *rand.Rand) geometry {
	c := geometry{Conv2D: nn.Conv2D{Groups: 1 + rng.IntN(3)}, in: 1 + rng.IntN(2), out: 1 + rng.IntN(2)}
	for i, longest := range []int{9, 30} {
		c.Stride[i], c.Padding[i], c.Dilation[i], c.size[i] = 1+rng.IntN(5), rng.IntN(6), 1+rng.IntN(4), 1+rng.IntN(5)
		span := (c.size[i]-1)*c.Dilation[i] + 1
		c.length[i] = max(span-2*c.Padding[i], 0) + rng.IntN(longest)
		c.counts[i] = (c.length[i]+2*c.Padding[i]-span)/c.Stride[i] + 1
	}
	return c
}

// eachProduct calls f with the indices of the input, the weight and the output of every term.
func (c geometry) eachProduct(f func(x, w, y int)) {
	outputs, taps := c.counts[0]*c.counts[1], c.size[0]*c.size[1]
	for y := range 2 * c.Groups * c.out * outputs {
		plane := y / outputs
		for k := range c.in * taps {
			i := y%outputs/c.counts[1]*c.Stride[0] + k%taps/c.size[1]*c.Dilation[0] - c.Padding[0]
			j := y%c.counts[1]*c.Stride[1] + k%c.size[1]*c.Dilation[1] - c.Padding[1]
			if i >= 0 && i < c.length[0] && j >= 0 && j < c.length[1] {
				f(((plane/c.out*c.in+k/taps)*c.length[0]+i)*c.length[1]+j, plane%(c.Groups*c.out)*c.in*taps+k, y)
			}
		}
	}
}

// check compares the convolution and its gradients with plain loops. Small integers keep
// every sum exact, in any order.
func (c geometry) check(t *testing.T, e *engine.Engine, rng *rand.Rand) {
	shapes := [3][]int{
		{2, c.Groups * c.in, c.length[0], c.length[1]},
		{c.Groups * c.out, c.in, c.size[0], c.size[1]},
		{2, c.Groups * c.out, c.counts[0], c.counts[1]},
	}
	var given, want [3][]float32 // x, w and y's gradient; x's gradient, w's and y
	var in []*tensor.Tensor
	for i, shape := range shapes {
		for range shape[0] * shape[1] * shape[2] * shape[3] {
			given[i], want[i] = append(given[i], float32(rng.IntN(19)-9)), append(want[i], 0)
		}
		in = append(in, tensor.From(given[i], shape...))
	}
	c.eachProduct(func(x, w, y int) {
		want[0][x] += given[2][y] * given[1][w]
		want[1][w] += given[2][y] * given[0][x]
		want[2][y] += given[0][x] * given[1][w]
	})
	got, err := engine.Compile(e, func(_ *tensor.Scope, in []*tensor.Tensor) []*tensor.Tensor {
		y := nn.Conv(in[0], in[1], nil, nn.Stride(c.Stride[:]...), nn.Padding(c.Padding[:]...), nn.Dilation(c.Dilation[:]...), nn.Groups(c.Groups))
		return append(tensor.Grad(y.Mul(in[2]).Sum(), in[0], in[1]), y)
	}).Call(t.Context(), in)
	require.NoError(t, err, "%+v", c)
	for i, shape := range shapes {
		fixture.Equal(t, tensor.From(want[i], shape...), got[i], exact, "%+v, result %d", c, i)
	}
}

func TestConvolutionMatchesPlainLoopsInAnyGeometry(t *testing.T) {
	rng, e := newRand(), enginetest.Open(t, "cpu")
	for range 300 {
		drawGeometry(rng).check(t, e, rng)
	}
}

func TestDepthwiseConvolutionMatchesPlainLoopsOnEveryDevice(t *testing.T) {
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
		layer := nn.Conv2D{Groups: 3, Stride: [2]int{1, 2}, Padding: [2]int{2, 1}, Dilation: [2]int{1, 1}}
		geometry{layer, 1, 1, [2]int{5, 3}, [2]int{80, 112}, [2]int{80, 56}}.check(t, open(), newRand())
	})
}

func TestConvolutionMultipliesNoInsertedZero(t *testing.T) {
	rng, e := newRand(), enginetest.Open(t, "cpu")
	for name, c := range map[string]struct {
		layer nn.Head
		terms int // of each of the three passes, with those of the padding
	}{
		"3×3, stride 2":             {nn.NewConv2D(rng, 16, 8, 3, 3, nn.Stride(2), nn.Padding(1)), 32 * 32 * 16 * 8 * 9},
		"1×1, stride 2":             {nn.NewConv2D(rng, 16, 8, 1, 1, nn.Stride(2)), 32 * 32 * 16 * 8},
		"patches":                   {nn.NewConv2D(rng, 16, 8, 16, 16, nn.Stride(16)), 64 * 64 * 16 * 8},
		"dilated":                   {nn.NewConv2D(rng, 16, 8, 3, 3, nn.Stride(2), nn.Padding(3), nn.Dilation(3)), 32 * 32 * 16 * 8 * 9},
		"transposed, 4×4, stride 2": {nn.NewConvTranspose2D(rng, 16, 8, 4, 4, nn.Stride(2), nn.Padding(1)), 64 * 64 * 16 * 8 * 16},
	} {
		// Phases that share a GEMM may each compute a row and a column that are cut off.
		assert.InEpsilon(t, 3*2*c.terms, matmulFLOPs(explainGradients(t, e, c.layer)), 0.011, name)
	}
}

func TestDepthwiseConvolutionSumsEachOutputByItselfOnAGPU(t *testing.T) {
	layer := nn.NewConv2D(newRand(), 16, 16, 7, 7, nn.Padding(3), nn.Groups(16))
	var heavy []string
	for _, k := range explainGradients(t, enginetest.Open(t, vktest.Spec(t)), layer).Kernels {
		if k.FLOPs >= 2*16*64*64*49 {
			heavy = append(heavy, k.Name)
		}
	}
	// The weight's gradient is a GEMV for each channel.
	assert.ElementsMatch(t, []string{"reduce 65536×49", "reduce 65536×49", "matmul 16×1×49×4096"}, heavy)
}

// explainGradients plans a layer and its gradients, for an input of [1 16 64 64].
func explainGradients(t *testing.T, e *engine.Engine, layer nn.Head) *engine.Explanation {
	x, err := engine.Compile(e, func(s *tensor.Scope, x *tensor.Tensor) []*tensor.Tensor {
		loss := layer.Forward(s, x).Square().Sum()
		return append(s.Grad(loss, nn.Params(layer)...), tensor.Grad(loss, x)[0])
	}).Explain(t.Context(), tensor.Zeros(1, 16, 64, 64))
	require.NoError(t, err)
	return x
}
