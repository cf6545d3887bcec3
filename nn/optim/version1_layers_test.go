package optim_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/nn/optim"
	"github.com/reprise/reprise/nn/weights"
	"github.com/reprise/reprise/tensor"
)

// firstLayers has each layer of the first release that has variables.
type firstLayers struct {
	Tokens        *nn.Embedding
	Eight, Four   *nn.Linear // quantised
	Conv1D        *nn.Conv1D
	Conv2D        *nn.Conv2D
	Transposed    *nn.ConvTranspose2D
	BatchNorm     *nn.BatchNorm
	GroupNorm     *nn.GroupNorm
	LayerNorm     *nn.LayerNorm
	RMSNorm       *nn.RMSNorm
	GRU           *nn.GRU
	LSTM          *nn.LSTM
	SelfAttention *nn.SelfAttention
}

func newFirstLayers(t *testing.T, rng *rand.Rand) *firstLayers {
	quantized := func(bits int) *nn.Linear {
		q, err := nn.Quantize(tensor.NewVariable(tensor.Normal(rng, 4, 32).Scale(0.2)), bits)
		require.NoError(t, err)
		q.Float32Activations = true // as they were in that release
		return &nn.Linear{Quantized: q}
	}
	return &firstLayers{
		nn.NewEmbedding(rng, 4, 32), quantized(8), quantized(4),
		nn.NewConv1D(rng, 4, 4, 2), nn.NewConv2D(rng, 4, 4, 2, 1), nn.NewConvTranspose2D(rng, 4, 4, 3, 1),
		nn.NewBatchNorm(4), nn.NewGroupNorm(2, 4), nn.NewLayerNorm(4), nn.NewRMSNorm(4),
		nn.NewGRU(rng, 4, 4), nn.NewLSTM(rng, 4, 4), nn.NewSelfAttention(rng, 4, 2),
	}
}

func (m *firstLayers) loss(s *tensor.Scope, ids *tensor.Tensor) *tensor.Tensor {
	x := m.Tokens.Forward(s, ids)
	x = m.Eight.Forward(s, x).Add(m.Four.Forward(s, x)).Mul(s.Uniform(2, 4, 4))
	image := m.Conv2D.Forward(s, m.Conv1D.Forward(s, x.Transpose(1, 2)).Unsqueeze(3))
	image = image.Tanh() // a bias just before a batch norm has only rounding errors for a gradient, which Adam would follow
	image = m.GroupNorm.Forward(s, m.Transposed.Forward(s, m.BatchNorm.Forward(s, image)))
	x = m.LayerNorm.Forward(s, image.Squeeze(3).Transpose(1, 2))
	gated, _ := m.GRU.Forward(s, x, nil, nil)
	remembered, _ := m.LSTM.Forward(s, x, nil, nn.LSTMState{})
	x = m.RMSNorm.Forward(s, x.Add(gated).Add(remembered).Add(m.SelfAttention.Forward(s, x)))
	return nn.CrossEntropy(x, ids)
}

// The first release, commit 866ed52, wrote the file, which must never be written again. It ran this
// test's step three times and saved. The losses are those of its next three steps, and then of the model in evaluation.
func TestEveryLayerAndOptimizerOfVersion1Resumes(t *testing.T) {
	e, model := enginetest.Open(t, "cpu"), newFirstLayers(t, rand.New(rand.NewPCG(1, 2)))
	params := nn.Params(model)
	adam := optim.NewAdamW(params[:len(params)/2], 0.02, optim.Clip(1), optim.Scheduled(optim.Cosine(10, 0)))
	sgd := optim.NewSGD(params[len(params)/2:], 0.05, optim.Momentum(0.9), optim.Nesterov())
	step := engine.Compile(e, func(s *tensor.Scope, ids *tensor.Tensor) *tensor.Tensor {
		loss := model.loss(s.WithTraining(true), ids)
		adam.Minimize(s, loss)
		sgd.Minimize(s, loss)
		return loss
	})
	evaluate := engine.Compile(e, model.loss)
	state := struct {
		Model     *firstLayers
		Adam, SGD *optim.Optimizer
		LossScale *tensor.Variable
	}{model, adam, sgd, engine.Compile(e, model.loss, engine.MixedPrecision()).LossScale()}
	ids := tensor.From([]int32{0, 3, 1, 2, 2, 2, 1, 0}, 2, 4)

	var random engine.RandomState
	require.NoError(t, weights.LoadState("testdata/version1-layers.safetensors", state, &random))
	e.SetRandomState(random)
	var losses []float32
	for _, f := range []*engine.Func[*tensor.Tensor, *tensor.Tensor]{step, step, step, evaluate} {
		loss, err := f.Call(t.Context(), ids)
		require.NoError(t, err)
		losses = append(losses, enginetest.Floats(t, loss)...)
	}
	assert.InDeltaSlice(t, []float32{1.1220281, 0.788164, 0.88366735, 0.94629645}, losses, 1e-4)
}
