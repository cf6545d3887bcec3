package nn_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/checkpoint"
	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/internal/test/fixture"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

func TestAttentionDropoutInChunksKeepsEveryOtherOption(t *testing.T) {
	c := everyOption(112)
	c.dropout = 1e-30 // too low to drop anything
	c.draw()
	got, err := engine.Compile(enginetest.Open(t, "cpu"), c.withGradients).Call(t.Context(), c.input())
	require.NoError(t, err)
	c.requireDefinition(t, got)
}

// With the identity for values, attention gives its weights. So one key's draws show which were dropped.
func TestAttentionDropoutDropsWeightsAndRepeatsItsDraws(t *testing.T) {
	const queries, keys, rate = 128, 9, 0.25
	rng := newRand()
	in := []*tensor.Tensor{tensor.Normal(rng, 1, 2, queries, 4), tensor.Normal(rng, 1, 1, keys, 4), tensor.Normal(rng, 1, 1, keys, keys), tensor.Normal(rng, queries, keys)}
	type results struct {
		Kept      *tensor.Tensor
		Got, Want []*tensor.Tensor
	}
	fn := func(checkpointed bool) func(*tensor.Scope, []*tensor.Tensor) results {
		return func(s *tensor.Scope, in []*tensor.Tensor) results {
			q, k, v, bias, eye := in[0], in[1], in[2], nn.ScoreBias(in[3]), tensor.Eye(keys).Reshape(1, 1, keys, keys)
			dropped := func(s *tensor.Scope, v *tensor.Tensor) *tensor.Tensor {
				return nn.Attention(q, k, v, bias, nn.AttentionDropoutInChunks(s.WithTraining(true).WithKey(tensor.Scalar(7)), rate))
			}
			withGradients := func(y *tensor.Tensor) []*tensor.Tensor { return append(tensor.Grad(y.Square().Mean(), in...), y) }
			kept := dropped(s, eye).Greater(tensor.Zeros()).Cast(tensor.Float32)
			got := dropped(s, v)
			if checkpointed {
				got = checkpoint.Run(s, func(s *tensor.Scope) *tensor.Tensor { return dropped(s, v) })
			}
			return results{kept, withGradients(got), withGradients(nn.Attention(q, k, eye, bias).Mul(kept).DivScalar(1 - rate).MatMul(v))}
		}
	}
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
		e := open()
		plain, err := engine.Compile(e, fn(false)).Call(t.Context(), in)
		require.NoError(t, err)
		fixture.Equal(t, tensor.Scalar(1-rate), plain.Kept.Mean(), fixture.Tolerance{Abs: 0.03})
		assert.NotEqual(t, enginetest.Floats(t, plain.Kept.Slice(2, 0, 64)), enginetest.Floats(t, plain.Kept.Slice(2, 64, 128)), "each chunk draws its own")
		for i, want := range plain.Want {
			fixture.Equal(t, want, plain.Got[i], fixture.Tolerance{Rel: 1e-4, Abs: 1e-6}, i)
		}
		for _, mode := range enginetest.AllModes {
			if mode == engine.Eager && e.Device().Spec != "cpu" { // it would take a shader for each op
				continue
			}
			again, err := engine.Compile(e, fn(true), engine.DefaultMode(mode)).Call(t.Context(), in)
			require.NoError(t, err)
			for i, want := range plain.Got {
				fixture.Equal(t, want, again.Got[i], exact, mode, i)
			}
		}
	})
}

func TestAttentionDropoutHasLinearMemory(t *testing.T) {
	e := enginetest.Open(t, "cpu")
	arena := func(length int) int64 {
		x, err := engine.Compile(e, func(s *tensor.Scope, in []*tensor.Tensor) []*tensor.Tensor {
			y := nn.Attention(in[0], in[1], in[2], nn.Causal(), nn.AttentionDropoutInChunks(s.WithTraining(true), 0.1))
			return tensor.Grad(y.Square().Sum(), in...)
		}).Explain(t.Context(), []*tensor.Tensor{tensor.Zeros(1, 2, length, 64), tensor.Zeros(1, 2, length, 64), tensor.Zeros(1, 2, length, 64)})
		require.NoError(t, err)
		return x.Arena
	}
	assert.LessOrEqual(t, arena(2048), 5*arena(512))
}

func TestAttentionDropoutIsFlashAttentionOutsideTraining(t *testing.T) {
	x, e := tensor.Normal(newRand(), 1, 2, 5, 4), enginetest.Open(t, "cpu")
	require.NoError(t, engine.Run(t.Context(), e, func(s *tensor.Scope) error {
		fixture.Equal(t, nn.Attention(x, x, x), nn.Attention(x, x, x, nn.AttentionDropout(s, 0.5)), exact)
		fixture.Equal(t, tensor.FullLike(x, 0), nn.Attention(x, x, x, nn.AttentionDropout(s.WithTraining(true), 1)), exact)
		return nil
	}))
}
