package optim_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/enginetest"
	"github.com/reprise/reprise/nn/optim"
	"github.com/reprise/reprise/tensor"
)

func TestAStepApartFromItsGradientsSkipsAnOverflow(t *testing.T) {
	type tensors = []*tensor.Tensor
	enginetest.Modes(t, func(t *testing.T, e *engine.Engine, ctx context.Context) {
		for _, layout := range []string{"two calls", "two blocks"} {
			w := tensor.NewParam(tensor.Ones(2, 2))
			opt := optim.NewSGD([]*tensor.Variable{w}, 0.5, optim.WeightDecay(1))
			grad := engine.Compile(e, func(s *tensor.Scope, x *tensor.Tensor) tensors {
				return s.Grad(x.MatMul(w.Get(s)).Sum().Scale(0.25), w)
			}, engine.MixedPrecision())
			update := engine.Compile(e, func(s *tensor.Scope, grads tensors) struct{} {
				grads, _ = optim.ClipNorm(grads, 100)
				opt.Step(s, grads)
				return struct{}{}
			})
			both := engine.Compile(e, func(s *tensor.Scope, x *tensor.Tensor) struct{} { return update.Apply(s, grad.Apply(s, x)) })

			for _, c := range []struct{ x, w, steps float32 }{
				{1e6, 1, 0}, // beyond float16
				{0, 0.5, 1}, // a true gradient of 0 leaves the decay
				{1, 0, 2},   // the gradient is ½
			} {
				require.NoError(t, grad.LossScale().Store(tensor.Scalar(1024.0))) // a power of two rounds nothing
				x := tensor.Full(tensor.Float32, float64(c.x), 2, 2)
				if layout == "two blocks" {
					_, err := both.Call(ctx, x)
					require.NoError(t, err)
				} else {
					grads, err := grad.Call(ctx, x)
					require.NoError(t, err)
					_, err = update.Call(ctx, grads)
					require.NoError(t, err)
				}
				assert.InDeltaSlice(t, []float32{c.w, c.w, c.w, c.w}, enginetest.Floats(t, load(t, w)), 1e-6, "%s, x = %v", layout, c.x)
				assert.Equal(t, []float32{c.steps}, enginetest.Floats(t, load(t, opt.Steps).Cast(tensor.Float32)), "%s, x = %v", layout, c.x)
			}
		}
	})
}

func TestAStepWithSomeNegativeZerosIsNotSkipped(t *testing.T) {
	var params []*tensor.Variable
	var grads []*tensor.Tensor
	for range 20 {
		params, grads = append(params, tensor.NewParam(tensor.Zeros(300))), append(grads, tensor.Zeros(300).Neg())
	}
	grads[19] = tensor.Ones(300) // as when only the last layer has a loss
	opt := optim.NewSGD(params, 1)
	_, err := engine.Compile(enginetest.Open(t, "cpu"), func(s *tensor.Scope, grads []*tensor.Tensor) struct{} {
		opt.Step(s, grads)
		return struct{}{}
	}).Call(t.Context(), grads)
	require.NoError(t, err)
	assert.Equal(t, []float32{-300}, enginetest.Floats(t, load(t, params[19]).Sum()))
}
