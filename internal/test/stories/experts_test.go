package stories_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/nn/optim"
	"github.com/reprise/reprise/tensor"
)

const (
	tokens, width, hidden = 64, 4, 16
	experts, chosen       = 4, 2

	// No shape may depend on data, so each expert has a queue of one length.
	capacity = tokens * chosen / experts * 5 / 4
)

type mixture struct {
	Router   *nn.Linear
	Up, Down *tensor.Variable // [experts, width, hidden] and [experts, hidden, width]
}

// Forward sends each token to its best experts, unless their queues are full. It
// also returns the share that each expert was chosen for, and a loss that evens those.
func (m *mixture) Forward(s *tensor.Scope, x *tensor.Tensor) (y, shares, imbalance *tensor.Tensor) {
	preference := m.Router.Forward(s, x).Softmax(-1)
	gates, expert := preference.TopK(chosen, -1)
	expert = expert.Reshape(-1)
	choices := expert.OneHot(experts)

	const slots = experts * capacity // the one after those takes the overflow, and gives zeros
	place := choices.CumSum(0).Mul(choices).Sum(-1).Cast(tensor.Int32).AddScalar(-1)
	slot := expert.Scale(capacity).Add(place).MaskedFill(place.GreaterEqual(tensor.Scalar(capacity)), slots)
	queues := tensor.Zeros(slots+1, width).ScatterAdd(0, slot.Unsqueeze(1), x.Repeat(0, chosen))
	served := queues.Slice(0, 0, slots).Reshape(experts, capacity, width).MatMul(m.Up.Get(s)).GELU().MatMul(m.Down.Get(s))
	answers := served.Reshape(slots, width).Pad(0, 0, 1).Take(0, slot.Reshape(tokens, chosen))

	shares = choices.Mean(0)
	return tensor.Einsum("tcw,tc->tw", answers, gates.Div(gates.SumKeep(-1))), shares, shares.MatMul(preference.Mean(0)).Scale(experts)
}

type mixtureResult struct{ Loss, Shares *tensor.Tensor }

// mixtureStep returns a training step, whose router starts with two favourites.
func mixtureStep(eng *engine.Engine) *engine.Func[struct{}, mixtureResult] {
	rng := newRand()
	m := &mixture{
		Router: nn.NewLinear(rng, width, experts),
		Up:     tensor.NewParam(tensor.Normal(rng, experts, width, hidden).Scale(0.5)),
		Down:   tensor.NewParam(tensor.Normal(rng, experts, hidden, width).Scale(0.1)),
	}
	m.Router.Bias = tensor.NewParam(tensor.From([]float32{1, 1, -1, -1}))
	opt := optim.NewAdamW(nn.Params(m), 0.02)
	return engine.Compile(eng, func(s *tensor.Scope, _ struct{}) mixtureResult {
		x := s.Normal(tokens, width)
		y, shares, imbalance := m.Forward(s, x)
		loss := nn.MSE(y, tensor.Where(x.Slice(1, 0, 1).Greater(tensor.Zeros()), x.Flip(1), x.Abs().Neg()))
		opt.Minimize(s, loss.Add(imbalance.Scale(0.1)))
		return mixtureResult{loss, shares}
	}, engine.MixedPrecision())
}

func TestAMixtureOfExpertsLearnsAndBalances(t *testing.T) {
	step := mixtureStep(open(t))
	mean := func(steps int) (loss, leastShare float64) {
		shares := tensor.Zeros(experts)
		for range steps {
			out, err := step.Call(t.Context(), struct{}{})
			require.NoError(t, err)
			loss, shares = loss+item(t, out.Loss), shares.Add(out.Shares).Detach()
		}
		return loss / float64(steps), item(t, shares.Min()) / float64(steps)
	}
	firstLoss, firstShare := mean(1)
	mean(400)
	loss, share := mean(20)
	assert.Less(t, loss, firstLoss/10)
	assert.Less(t, firstShare, 0.1)
	assert.Greater(t, share, 0.2)
}

func TestAPlanAndATraceNameOnlyTheProgramsOwnLines(t *testing.T) {
	path := filepath.Join(t.TempDir(), "trace.json")
	eng := open(t, engine.TraceFile(path))
	step := mixtureStep(eng)
	_, err := step.Call(t.Context(), struct{}{})
	require.NoError(t, err)

	plan, err := step.Explain(t.Context(), struct{}{})
	require.NoError(t, err)
	var names []string
	for _, kernel := range plan.Kernels {
		for _, op := range kernel.Ops {
			assert.Regexp(t, `^(experts_test\.go:\d+)?$`, op.Position, op.Name)
			names = append(names, op.Name)
		}
	}
	assert.Subset(t, names, []string{"Linear.Forward", "TopK", "Einsum", "MSE"})

	require.NoError(t, eng.Close())
	trace, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.True(t, json.Valid(trace))
	assert.Contains(t, string(trace), "experts_test.go:")
	assert.NotContains(t, string(trace), "loss.go:")
}
