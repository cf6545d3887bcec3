package lora_test

import (
	"math/rand/v2"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/dist"
	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/exec"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/internal/test/mpitest"
	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/models/lora"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/nn/optim"
	"github.com/reprise/reprise/tensor"
)

// The model is a quantised mixture of experts with a tied embedding, and only its first block is a checkpoint.
func TestAnAdapterOfAShardedModelLearnsAndGeneratesAsInOneProcess(t *testing.T) {
	if os.Getenv("REPRISE_TEST_LONG") != "1" {
		t.Skip("set REPRISE_TEST_LONG=1")
	}
	train := func(t *testing.T, w *dist.World) (adapter []float32, tokens []models.Token) {
		e := enginetest.Open(t, "cpu")
		lm, err := models.LoadLM(t.Context(), "../testdata/qwen3_moe", models.Quantize(8))
		require.NoError(t, err)
		a, err := lora.New(lm, rand.New(rand.NewPCG(1, 2)), lora.Config{Rank: 32})
		require.NoError(t, err)
		opt := optim.NewSGD(nn.Params(a), 0.01, optim.Sharded(w, lm))
		sharded := make(map[tensor.DType]bool)
		for _, v := range nn.Variables(lm) {
			sharded[v.DType()] = sharded[v.DType()] || (*exec.Variable)(v).Spread() == exec.Sharded
		}
		require.Equal(t, w.Size() > 1, sharded[tensor.Int32] && sharded[tensor.Float32], "quantised weights and the adapter are sharded")

		step := engine.Compile(e, func(s *tensor.Scope, text *tensor.Tensor) struct{} {
			hidden := lm.Hidden(s.WithTraining(true), text.Slice(1, 0, 7), models.CheckpointedFirst(1))
			opt.Minimize(s, nn.ChunkedCrossEntropy(s, lm.Output, hidden, text.Slice(1, 1, 8)))
			return struct{}{}
		})
		for range 2 {
			_, err := step.Call(t.Context(), tensor.Arange(48).Reshape(w.Size(), -1, 8).Select(0, w.Rank()))
			require.NoError(t, err)
		}
		for _, v := range nn.Params(a) {
			value, err := v.Load()
			require.NoError(t, err)
			adapter = append(adapter, enginetest.Floats(t, value)...)
		}
		for token, err := range models.NewGenerator(e, lm).Generate(t.Context(), "Once", models.GenerateOptions{MaxTokens: 4}) {
			require.NoError(t, err)
			tokens = append(tokens, models.Token{ID: token.ID})
		}
		return adapter, tokens
	}
	mpitest.Each(t, func(t *testing.T, l mpitest.Launcher) {
		if l.Name != "mpich" {
			return // nothing here depends on the library
		}
		l.Run(t, 3, func(t *testing.T, w *dist.World, _ string) {
			adapter, tokens := train(t, w)
			if w.Rank() == 0 {
				wantAdapter, wantTokens := train(t, new(dist.World))
				assert.InDeltaSlice(t, wantAdapter, adapter, 1e-5)
				assert.Greater(t, enginetest.Floats(t, tensor.From(adapter[len(adapter)-32:]).Abs().Max())[0], float32(1e-4), "the last B is still zeros")
				assert.Equal(t, wantTokens, tokens)
			}
		})
	})
}
