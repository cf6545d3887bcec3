package stories_test

import (
	"math/rand/v2"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	_ "github.com/reprise/reprise/internal/test/enginetest" // keeps out of the user's cache
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/nn/optim"
	"github.com/reprise/reprise/nn/weights"
	"github.com/reprise/reprise/tensor"
)

const symbols = 8

func newRand() *rand.Rand { return rand.New(rand.NewPCG(1, 2)) }

func open(t *testing.T, opts ...engine.Option) *engine.Engine {
	eng, err := engine.Open(append(opts, engine.Device("cpu"))...)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, eng.Close()) })
	return eng
}

func item(t *testing.T, x *tensor.Tensor) float64 {
	v, err := x.Item()
	require.NoError(t, err)
	return v
}

// recaller reads a sequence, and says which symbol it began with.
type recaller struct {
	Embed *nn.Embedding
	GRU   *nn.GRU
	Out   *nn.Linear
}

type sequences struct{ IDs, Lengths *tensor.Tensor }

func (m *recaller) Forward(s *tensor.Scope, in sequences) *tensor.Tensor {
	_, last := m.GRU.Forward(s, m.Embed.Forward(s, in.IDs), in.Lengths, nil)
	return m.Out.Forward(s, last)
}

// drawSequences returns rows of 1 to longest symbols.
func drawSequences(rng *rand.Rand, rows, longest int) sequences {
	ids, lengths := make([]int, rows*longest), make([]int, rows)
	for row := range rows {
		lengths[row] = 1 + rng.IntN(longest)
		for i := range lengths[row] {
			ids[row*longest+i] = rng.IntN(symbols)
		}
	}
	padded, _ := engine.PadToBucket(tensor.From(ids, rows, longest), 1, 0)
	return sequences{padded, tensor.From(lengths)}
}

// trainRecaller is one run of a program, which goes on from a file if it is told to.
func trainRecaller(t *testing.T, eng *engine.Engine, path string, resume bool, until int) *recaller {
	rng := newRand()
	model := &recaller{nn.NewEmbedding(rng, symbols, 8), nn.NewGRU(rng, 8, 24), nn.NewLinear(rng, 24, symbols)}
	opt := optim.NewAdamW(nn.Params(model), 0.02, optim.Clip(1))
	state, done := map[string]any{"model": model, "optimizer": opt}, 0
	if resume {
		require.NoError(t, weights.LoadState(path, state, &done))
	}
	step := engine.Compile(eng, func(s *tensor.Scope, in sequences) struct{} {
		opt.Minimize(s, nn.CrossEntropy(model.Forward(s, in), in.IDs.Select(1, 0)))
		return struct{}{}
	})
	for ; done < until; done++ {
		data := rand.New(rand.NewPCG(uint64(done), 0))
		_, err := step.Call(t.Context(), drawSequences(data, 32, 3+data.IntN(10)))
		require.NoError(t, err)
	}
	assert.LessOrEqual(t, step.Stats().Compiles, int64(2), "ten lengths are two buckets")
	require.NoError(t, weights.SaveState(path, state, done))
	return model
}

func TestARecurrentNetLearnsAcrossARestartAndIsExported(t *testing.T) {
	state, shipped := filepath.Join(t.TempDir(), "state.safetensors"), filepath.Join(t.TempDir(), "recall.reprise")
	trainRecaller(t, open(t), state, false, 150)
	eng := open(t)
	model := trainRecaller(t, eng, state, true, 155) // too few steps to learn from the start

	unseen := drawSequences(newRand(), 200, 12)
	require.NoError(t, engine.Export(t.Context(), shipped, model, engine.Compile(eng, model.Forward).Entry("recall", unseen)))
	archive, err := engine.LoadArchive(shipped)
	require.NoError(t, err)
	recall, err := engine.Import[sequences, *tensor.Tensor](open(t), archive, "recall")
	require.NoError(t, err)
	logits, err := recall.Call(t.Context(), unseen)
	require.NoError(t, err)
	right := logits.ArgMax(-1).Equal(unseen.IDs.Select(1, 0))
	assert.Greater(t, item(t, right.Cast(tensor.Float32).Mean()), 0.95)
}
