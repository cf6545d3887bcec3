package nn_test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/stat"

	"github.com/reprise/reprise/internal/test/fixture"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

func TestWeightsAreDrawnAsInPyTorch(t *testing.T) {
	rng := newRand()
	dense, attention := nn.NewLinear(rng, 25, 1000), nn.NewSelfAttention(rng, 96, 4)
	conv1, conv2 := nn.NewConv1D(rng, 8, 1000, 4, nn.Groups(2)), nn.NewConv2D(rng, 6, 1000, 2, 3)
	up, gru, lstm := nn.NewConvTranspose2D(rng, 1000, 8, 2, 2, nn.Groups(2)), nn.NewGRU(rng, 9, 100), nn.NewLSTM(rng, 9, 64)
	for name, c := range map[string]struct {
		v     *tensor.Variable
		shape []int
		bound float64 // of a uniform distribution, or 0 for the standard normal
	}{
		"linear":        {dense.Weight, []int{1000, 25}, 1.0 / 5},
		"linear bias":   {dense.Bias, []int{1000}, 1.0 / 5},
		"conv1d":        {conv1.Weight, []int{1000, 4, 4}, 1.0 / 4},
		"conv2d":        {conv2.Weight, []int{1000, 6, 2, 3}, 1.0 / 6},
		"conv2d bias":   {conv2.Bias, []int{1000}, 1.0 / 6},
		"transposed":    {up.Weight, []int{1000, 4, 2, 2}, 1.0 / 4},
		"gru":           {gru.Input.Weight, []int{300, 9}, 1.0 / 10},
		"lstm":          {lstm.Hidden.Weight, []int{256, 64}, 1.0 / 8},
		"attention":     {attention.QKV.Weight, []int{288, 96}, 1.0 / 8},
		"attention out": {attention.Out.Weight, []int{96, 96}, 1 / math.Sqrt(96)},
		"embedding":     {nn.NewEmbedding(rng, 100, 50).Weight, []int{100, 50}, 0},
	} {
		assert.Equal(t, c.shape, c.v.Shape(), name)
		values, err := tensor.Values[float64](load(t, c.v))
		require.NoError(t, err)
		wantStd := 1.0
		if c.bound > 0 {
			wantStd = c.bound / math.Sqrt(3)
			assert.InEpsilon(t, c.bound, slices.Max(values), 0.02, name)
		}
		mean, std := stat.MeanStdDev(values, nil)
		assert.InDelta(t, 0, mean, 0.1*wantStd, name)
		assert.InEpsilon(t, wantStd, std, 0.05, name)
	}
	fixture.Equal(t, tensor.Zeros(288), load(t, attention.QKV.Bias), exact)
	fixture.Equal(t, load(t, dense.Weight), load(t, nn.NewLinear(newRand(), 25, 1000).Weight), exact, "a seed repeats")
}

func TestOptionsFillAConvolutionsFields(t *testing.T) {
	opts := []nn.WindowOption{nn.Stride(2), nn.Dilation(3), nn.Groups(4)}
	one := nn.NewConv1D(newRand(), 4, 8, 3, append(opts, nn.Padding(5))...)
	assert.Equal(t, &nn.Conv1D{Weight: one.Weight, Bias: one.Bias, Stride: 2, Padding: 5, Dilation: 3, Groups: 4}, one)
	two := nn.NewConv2D(newRand(), 4, 8, 3, 3, append(opts, nn.Padding(0, 1))...)
	assert.Equal(t, &nn.Conv2D{Weight: two.Weight, Bias: two.Bias, Stride: [2]int{2, 2}, Padding: [2]int{0, 1}, Dilation: [2]int{3, 3}, Groups: 4}, two)
	up := nn.NewConvTranspose2D(newRand(), 4, 8, 3, 3, append(opts, nn.OutputPadding(0, 1))...)
	assert.Equal(t, &nn.ConvTranspose2D{Weight: up.Weight, Bias: up.Bias, Stride: [2]int{2, 2}, OutputPadding: [2]int{0, 1}, Dilation: [2]int{3, 3}, Groups: 4}, up)

	opts = append(opts, nn.NoBias())
	three := nn.NewConv3D(newRand(), 4, 8, 1, 2, 3, append(opts, nn.Padding(0, 1, 2), nn.PaddingMode(nn.PadWrap))...)
	assert.Equal(t, &nn.Conv3D{Weight: three.Weight, Stride: [3]int{2, 2, 2}, Padding: [3]int{0, 1, 2}, Dilation: [3]int{3, 3, 3}, Groups: 4, PaddingMode: nn.PadWrap}, three)
	assert.Equal(t, []int{8, 1, 1, 2, 3}, three.Weight.Shape())
	longer := nn.NewConvTranspose1D(newRand(), 4, 8, 3, append(opts, nn.OutputPadding(1))...)
	assert.Equal(t, &nn.ConvTranspose1D{Weight: longer.Weight, Stride: 2, OutputPadding: 1, Dilation: 3, Groups: 4}, longer)
	assert.Equal(t, []int{4, 2, 3}, longer.Weight.Shape())
}

func TestOnlyThePaddingIDsVectorStartsAsZeros(t *testing.T) {
	plain, padded := nn.NewEmbedding(newRand(), 3, 2), nn.NewEmbedding(newRand(), 3, 2, nn.PaddingID(1))
	fixture.Equal(t, load(t, plain.Weight).Mul(tensor.From([]float32{1, 0, 1}, 3, 1)), load(t, padded.Weight), exact)
	assert.Equal(t, new(1), padded.PaddingID)
}
