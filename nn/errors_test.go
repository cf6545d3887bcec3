package nn_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

func TestMistakesAreNamed(t *testing.T) {
	var s *tensor.Scope
	rng, ones, ints := newRand(), tensor.Ones, tensor.Arange
	heads, rope := ones(2, 4, 3, 8), nn.NewRotary(nn.RotaryFrequencies(8, 100), 3)
	attend := func(opts ...nn.AttentionOption) any { return nn.Attention(heads, heads, heads, opts...) }
	recur := func(x, lengths, first *tensor.Tensor) any {
		all, _ := nn.NewGRU(rng, 3, 4).Forward(s, x, lengths, first)
		return all
	}
	stacked := func(stack *nn.StackedGRU, first *tensor.Tensor) any {
		all, _ := stack.Forward(s, ones(2, 5, 3), nil, first)
		return all
	}
	e := enginetest.Open(t, "cpu")
	for _, c := range []struct {
		want    string
		mistake func() any
	}{
		{"NewLinear: the weight would be [3 0]", func() any { return nn.NewLinear(rng, 0, 3) }},
		{"NewLinear: the generator is nil", func() any { return nn.NewLinear(nil, 2, 3) }},
		{"is too large", func() any { return nn.NewEmbedding(rng, 1<<20, 1<<20) }},
		{"Linear [4 5]: the layer takes 2 features", func() any { return nn.NewLinear(rng, 2, 3).Forward(s, ones(4, 5)) }},
		{"Linear [2]: it takes floats, not int32", func() any { return nn.NewLinear(rng, 2, 3).Forward(s, ints(2)) }},
		{"Linear [2]: its Weight is nil", func() any { return new(nn.Linear).Forward(s, ones(2)) }},
		{"the padding id is 2; it must be from 0 to 1", func() any { return nn.NewEmbedding(rng, 2, 3, nn.PaddingID(2)) }},
		{"the id must be an integer, not float32", func() any { return nn.NewEmbedding(rng, 2, 3).Forward(s, ones(2)) }},

		{"LayerNorm [2 1]: its Weight is for 4 features, not 1", func() any { return nn.NewLayerNorm(4).Forward(s, ones(2, 1)) }},
		{"RMSNorm []: a scalar has no axis", func() any { return nn.NewRMSNorm(4).Forward(s, ones()) }},
		{"BatchNorm [3]: the input must be [batch, channels, ...]", func() any { return nn.NewBatchNorm(3).Forward(s, ones(3)) }},
		{"train on a larger batch", func() any { return nn.NewBatchNorm(3).Forward(s.WithTraining(true), ones(1, 3)) }},
		{"NewGroupNorm: 6 channels do not divide into 4 groups", func() any { return nn.NewGroupNorm(4, 6) }},
		{"GroupNorm [1 6]: its Weight is for 4 features, not 6", func() any { return nn.NewGroupNorm(2, 4).Forward(s, ones(1, 6)) }},
		{"Dropout [2]: the rate is 1.5", func() any { return nn.Dropout(s, ones(2), 1.5) }},

		{"3 input and 4 output channels do not divide into 2 groups", func() any { return nn.NewConv1D(rng, 3, 4, 1, nn.Groups(2)) }},
		{"NewConv1D: the stride [1 2] is for 2 axes, not 1", func() any { return nn.NewConv1D(rng, 3, 4, 1, nn.Stride(1, 2)) }},
		{"NewConv2D: the padding is -1", func() any { return nn.NewConv2D(rng, 3, 4, 1, 1, nn.Padding(-1)) }},
		{"must be [batch, channels, height, width]", func() any { return nn.NewConv2D(rng, 3, 4, 1, 1).Forward(s, ones(3, 5, 5)) }},
		{"Conv2D [1 5 5 3]: the layer takes 3 channels", func() any { return nn.NewConv2D(rng, 3, 4, 1, 1).Forward(s, ones(1, 5, 5, 3)) }},
		{"a window spans 5 along axis 2, which has only 4", func() any { return nn.MaxPool1D(ones(1, 1, 4), 3, nn.Dilation(2)) }},
		{"MaxPool1D [1 1 4]: the size is 0", func() any { return nn.MaxPool1D(ones(1, 1, 4), 0) }},
		{"at most half of the window's size", func() any { return nn.AvgPool1D(ones(1, 1, 4), 3, nn.Padding(2)) }},
		{"Groups is for convolutions", func() any { return nn.AvgPool2D(heads, 2, 2, nn.Groups(2)) }},
		{"NoBias and PaddingMode are for convolutions", func() any { return nn.AvgPool2D(heads, 2, 2, nn.PaddingMode(nn.PadEdge)) }},
		{"ExcludePadding is for an average", func() any { return nn.MaxPool2D(heads, 2, 2, nn.ExcludePadding()) }},
		{"a window spans 5 along axis 2, which has only 3", func() any { return nn.MaxPool2D(heads, 5, 2, nn.Stride(2), nn.CeilMode()) }},
		{"there are 0 sizes", func() any { return nn.AdaptiveAvgPool(heads) }},
		{"for the sizes [1], the input must be [batch, channels, length]", func() any { return nn.AdaptiveAvgPool(heads, 1) }},
		{"axis 3 cannot be pooled from 8 to 0", func() any { return nn.AdaptiveMaxPool(heads, 1, 0) }},
		{"CeilMode and ExcludePadding are for poolings", func() any { return nn.NewConv1D(rng, 3, 4, 1, nn.CeilMode()) }},
		{"give a nil bias instead", func() any { return nn.Conv(heads, heads, ones(2), nn.NoBias()) }},
		{"the padding mode is 4", func() any { return nn.NewConv1D(rng, 3, 4, 1, nn.PaddingMode(4)) }},
		{"it takes no PaddingMode", func() any { return nn.NewConvTranspose1D(rng, 3, 4, 1, nn.PaddingMode(nn.PadEdge)) }},
		{"OutputPadding is for a transposed", func() any { return nn.NewConv2D(rng, 3, 4, 1, 1, nn.Stride(2), nn.OutputPadding(1)) }},
		{"must be less than the stride, 1", func() any { return nn.NewConvTranspose2D(rng, 3, 4, 1, 1, nn.OutputPadding(1)) }},
		{"must be [batch, 3, height, width]", func() any { return nn.NewConvTranspose2D(rng, 3, 4, 1, 1).Forward(s, heads) }},
		{"nothing is left along axis 2", func() any { return nn.NewConvTranspose2D(rng, 4, 4, 1, 1, nn.Padding(2)).Forward(s, heads) }},

		{"GRU [2 3]: the input must be [batch, length, features]", func() any { return recur(ones(2, 3), nil, nil) }},
		{"the lengths are [3]; they must be [2]", func() any { return recur(ones(2, 5, 3), ints(3), nil) }},
		{"length 6", func() any { return recur(ones(2, 5, 3), ints(2).AddScalar(5), nil) }},
		{"the first state is float32[1 2 4]; it must be float32[2 4]", func() any { return recur(ones(2, 5, 3), nil, ones(1, 2, 4)) }},
		{"NewStackedLSTM: there are 0 layers", func() any { return nn.NewStackedLSTM(rng, 3, 4, 0) }},
		{"it has no layers", func() any { return stacked(&nn.StackedGRU{}, nil) }},
		{"it must be [2, batch, width]", func() any { return stacked(nn.NewStackedGRU(rng, 3, 4, 1, nn.Bidirectional()), ones(2, 4)) }},
		{"NewLSTM: the weight would be", func() any { return nn.NewLSTM(rng, 3, 0) }},

		{"the width is 7", func() any { return nn.RotaryFrequencies(7, 100) }},
		{"must be [batch, heads, length, 8]", func() any { return rope.Forward(s, ones(2, 4, 3, 6), nil) }},
		{"the tables have only 3 positions", func() any { return rope.Forward(s, ones(2, 4, 5, 8), nil) }},
		{"the positions are [2]; they must be [3] or [2 3]", func() any { return rope.Forward(s, heads, ints(2)) }},
		{"position 3", func() any { return rope.Forward(s, heads, ints(3).AddScalar(1)) }},
		{"must each be [batch, heads, length, width]", func() any { return nn.Attention(ones(2, 3, 8), heads, heads) }},
		{"the same batch and width", func() any { return nn.Attention(ones(2, 4, 3, 7), heads, heads) }},
		{"may differ only in width", func() any { return nn.Attention(heads, heads, ones(2, 4, 5, 8)) }},
		{"6 query heads cannot share 4 key heads", func() any { return nn.Attention(ones(2, 6, 3, 8), heads, heads) }},
		{"the mask is float32; it must be bool", func() any { return attend(nn.Mask(ones(3, 3))) }},
		{"sizes 2 and 3 do not broadcast", func() any { return attend(nn.Mask(tensor.Full(tensor.Bool, 1, 2, 3))) }},
		{"the rate is -1", func() any { return attend(nn.AttentionDropout(s, -1)) }},
		{"AttentionDropout: a gradient goes through it", func() any {
			return tensor.Grad(nn.Attention(heads, heads, heads, nn.AttentionDropout(s, 0.1)).Sum(), heads)[0]
		}},
		{"the window is 0", func() any { return attend(nn.SlidingWindow(0)) }},
		{"the soft cap is -1", func() any { return attend(nn.SoftCap(-1)) }},
		{"the page table is int32[3]", func() any { return attend(nn.PageTable(ints(3))) }},
		{"the bias is int32", func() any { return attend(nn.ScoreBias(ints(3))) }},
		{"one for each of the 2 sequences", func() any { return attend(nn.QueryOffset(ints(3))) }},
		{"key length 4", func() any { return attend(nn.KeyLength(tensor.Scalar(4))) }},
		{"a width of 10 does not divide into 4 heads", func() any { return nn.NewSelfAttention(rng, 10, 4) }},
		{"must be [batch, length, width]", func() any { return nn.NewSelfAttention(rng, 8, 4).Forward(s, ones(3, 8)) }},

		{"CrossEntropy [4 3], [3]: the labels must be [4]", func() any { return nn.CrossEntropy(ones(4, 3), ints(3)) }},
		{"the label must be an integer, not float32", func() any { return nn.CrossEntropy(ones(4, 3), ones(4)) }},
		{"label -100", func() any { return nn.CrossEntropy(ones(3), tensor.Scalar(-100)) }},
		{"the smoothing is 2", func() any { return nn.CrossEntropy(ones(3, 3), ints(3), nn.LabelSmoothing(2)) }},
		{"MSE [4 1], [4]: the shapes must be the same", func() any { return nn.MSE(ones(4, 1), ones(4)) }},
		{"one for each of the 3 classes", func() any { return nn.CrossEntropy(ones(3, 3), ints(3), nn.ClassWeights(ones(2))) }},
		{"label 3", func() any { return nn.CrossEntropy(ones(4, 3), ints(4), nn.ClassWeights(ones(3))) }},
		{"IgnoreLabel is for integer labels", func() any { return nn.CrossEntropy(ones(3), ones(3), nn.IgnoreLabel(0)) }},
		{"ClassWeights weighs classes", func() any { return nn.CrossEntropy(ones(3, 3), ints(3), nn.PositiveWeight(ones(3))) }},
		{"PositiveWeight is for BinaryCrossEntropy", func() any { return nn.L1(ones(3), ones(3), nn.PositiveWeight(ones(3))) }},
		{"BinaryCrossEntropy [4 1], [4]:", func() any { return nn.BinaryCrossEntropy(ones(4, 1), ones(4, 1), nn.PositiveWeight(ones(4))) }},
		{"delta is 0", func() any { return nn.Huber(ones(3), ones(3), 0) }},
		{"are for CrossEntropy", func() any { return nn.BinaryCrossEntropy(ones(4), ones(4), nn.IgnoreLabel(0)) }},
	} {
		err := engine.Run(t.Context(), e, func(scope *tensor.Scope) error {
			s = scope
			if result, ok := c.mistake().(*tensor.Tensor); ok { // an index is checked when it is used
				_, err := tensor.Values[float32](result)
				return err
			}
			return nil
		})
		assert.ErrorAs(t, err, new(*tensor.Error), c.want)
		assert.ErrorContains(t, err, c.want)
		assert.ErrorContains(t, err, "errors_test.go:", c.want)
	}
}
