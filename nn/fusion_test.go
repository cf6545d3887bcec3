package nn_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

type layer = func(*tensor.Scope, *tensor.Tensor) *tensor.Tensor

// planOf returns the plan of a function of x.
func planOf[Out any](t *testing.T, e *engine.Engine, x *tensor.Tensor, fn func(*tensor.Scope, *tensor.Tensor) Out) engine.PlanInfo {
	f := engine.Compile(e, fn, engine.DefaultMode(engine.Captured))
	_, err := f.Prepare(t.Context(), x)
	require.NoError(t, err)
	return f.Plans()[0]
}

func TestRowLayersAndTheirGradientsAreOneKernel(t *testing.T) {
	e := enginetest.Open(t, "cpu")
	rope := nn.NewRotary(nn.RotaryFrequencies(64, 10000), 16)
	for name, forward := range map[string]layer{
		"layer norm": nn.NewLayerNorm(64).Forward,
		"rms norm":   nn.NewRMSNorm(64).Forward,
		"rotary": func(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
			return rope.Forward(s, x.Transpose(1, 2), nil).Transpose(1, 2)
		},
	} {
		x := tensor.Zeros(2, 16, 4, 64)
		g := tensor.NewVariable(x)
		assert.Equal(t, 1, planOf(t, e, x, forward).Kernels, name)
		assert.Equal(t, 1, planOf(t, e, x, func(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
			return tensor.Grad(forward(s, x).Mul(g.Get(s)).Sum(), x)[0]
		}).Kernels, name)
	}
}

func TestCrossEntropyHoldsNoCopyOfTheLogits(t *testing.T) {
	e := enginetest.Open(t, "cpu")
	logits, labels := tensor.Zeros(64, 1000), tensor.NewVariable(tensor.Arange(64))
	plan := planOf(t, e, logits, func(s *tensor.Scope, x *tensor.Tensor) []*tensor.Tensor {
		loss := nn.CrossEntropy(x, labels.Get(s), nn.LabelSmoothing(0.1))
		return append(tensor.Grad(loss, x), loss)
	})
	assert.Less(t, plan.Arena, int64(logits.Len()))
}

func TestConvolutionNeverCopiesItsWindows(t *testing.T) {
	e := enginetest.Open(t, "cpu")
	x := tensor.Zeros(4, 8, 32, 32)
	for _, stride := range []int{1, 2} {
		conv := nn.NewConv2D(newRand(), 8, 8, 7, 7, nn.Stride(stride), nn.Padding(3))
		plan := planOf(t, e, x, func(s *tensor.Scope, x *tensor.Tensor) []*tensor.Tensor {
			return tensor.Grad(conv.Forward(s, x).Square().Sum(), x, conv.Weight.Get(s))
		})
		// Padded copies of x and of the gradient are allowed, and are far smaller.
		windows := x.Len() * x.DType().Size() * 7 * 7 / (stride * stride)
		assert.Less(t, plan.Arena, int64(windows/2), "stride %d", stride)
	}
}
