package stories_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/nn/optim"
	"github.com/reprise/reprise/tensor"
)

// spring is a solution u(t) of u″ + k·u = 0, and the unknown k.
type spring struct {
	In, Middle, Out *nn.Linear
	K               *tensor.Variable
}

func (m *spring) position(s *tensor.Scope, t *tensor.Tensor) *tensor.Tensor {
	return m.Out.Forward(s, m.Middle.Forward(s, m.In.Forward(s, t).Tanh()).Tanh())
}

// residual returns how far the equation is from holding, at times t [n, 1].
func (m *spring) residual(s *tensor.Scope, t *tensor.Tensor) *tensor.Tensor {
	u := m.position(s, t)
	velocity := tensor.Grad(u.Sum(), t)[0]
	acceleration := tensor.Grad(velocity.Sum(), t)[0]
	return acceleration.Add(m.K.Get(s).Mul(u))
}

type measurements struct{ T, U *tensor.Tensor }

func TestANetworkSolvesAnEquationAndFindsItsConstant(t *testing.T) {
	const steps = 800
	rng := newRand()
	m := &spring{nn.NewLinear(rng, 1, 16), nn.NewLinear(rng, 16, 16), nn.NewLinear(rng, 16, 1), tensor.NewParam(tensor.Scalar(1.0))}
	opt := optim.NewAdamW(nn.Params(m), 0.03, optim.WeightDecay(0), optim.Scheduled(optim.Cosine(steps, 0.01)))
	times := func(n int) *tensor.Tensor { return tensor.Linspace(-1, 1, n).Unsqueeze(1) }
	truth := func(t *tensor.Tensor) *tensor.Tensor { return t.Scale(2).Sin() } // so k is 4

	eng := open(t, engine.FindNaN())
	step := engine.Compile(eng, func(s *tensor.Scope, seen measurements) *tensor.Tensor {
		loss := nn.MSE(m.position(s, seen.T), seen.U).Add(m.residual(s, times(32)).Square().Mean().Scale(0.02))
		opt.Minimize(s, loss)
		return loss
	})
	seen := measurements{times(6), truth(times(6))}
	for range steps {
		_, err := step.Call(t.Context(), seen)
		require.NoError(t, err)
	}

	// A bad measurement is named, and spoils nothing.
	_, err := step.Call(t.Context(), measurements{seen.T, seen.U.Log()})
	require.ErrorAs(t, err, new(*engine.NaNError))
	assert.ErrorContains(t, err, "came in with the input U")

	k, err := m.K.Load()
	require.NoError(t, err)
	assert.InDelta(t, 4, item(t, k), 0.05)
	between, err := engine.Compile(eng, m.position).Call(t.Context(), times(101))
	require.NoError(t, err)
	assert.Less(t, item(t, between.Sub(truth(times(101))).Abs().Max()), 0.01)
}
