package models_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/models/tokenizer"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

const tinyTolerance = 1e-4

// checkLogits compares a pass without a cache with transformers, and returns the largest difference.
func checkLogits(t *testing.T, e *engine.Engine, m *models.LM, c lmCase, tolerance float64) float32 {
	t.Helper()
	forward := engine.Compile(e, func(s *tensor.Scope, ids *tensor.Tensor) *tensor.Tensor {
		return m.Forward(s, ids).Take(1, tensor.From(c.Positions)).Take(2, tensor.From(c.Tokens))
	})
	logits, err := forward.Call(t.Context(), tensor.From(c.IDs, 1, -1))
	require.NoError(t, err)
	want, got := slices.Concat(c.Logits...), enginetest.Floats(t, logits)
	require.InDeltaSlice(t, want, got, tolerance)
	var worst float32
	for i := range want {
		worst = max(worst, want[i]-got[i], got[i]-want[i])
	}
	return worst
}

// checkGreedy compares generation, from the text on, with transformers.
func checkGreedy(t *testing.T, g *models.Generator, m *models.LM, c lmCase) {
	t.Helper()
	conversation := g.NewConversation()
	defer conversation.Release()
	tokens := conversation.Generate(t.Context(), m.Tokenizer.Encode(c.Prompt), greedy(len(c.Greedy)))
	if c.Chat {
		tokens = conversation.Reply(t.Context(), []tokenizer.Message{{Role: "user", Content: c.Prompt}}, greedy(len(c.Greedy)))
	}
	assert.Equal(t, output{IDs: c.Greedy, Text: c.Text, End: models.EndMaxTokens}, collect(tokens))
	assert.Equal(t, slices.Concat(c.IDs, c.Greedy), conversation.IDs())
}

func TestLanguageModelsMatchTransformers(t *testing.T) {
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
		e := open()
		for _, name := range tinyLMs {
			t.Run(name, func(t *testing.T) {
				m, cases := loadLM(t, tiny(name)), casesOf(t, name)
				assert.Equal(t, name, m.Type())
				if e.Device().Spec != "cpu" {
					cases = cases[1:2] // the long one; each shape costs its shaders
				}
				g := models.NewGenerator(e, m)
				for _, c := range cases {
					checkLogits(t, e, m, c, tinyTolerance)
					checkGreedy(t, g, m, c)
				}
			})
		}
	})
}

func TestRowsOfABatchAreIndependent(t *testing.T) {
	for _, name := range tinyLMs {
		t.Run(name, func(t *testing.T) {
			m, c := loadLM(t, tiny(name)), casesOf(t, name)[0]
			padded := append(slices.Clone(c.IDs), 9, 9, 9)
			ids := tensor.From(slices.Concat(make([]int32, len(padded)), padded), 2, -1)
			require.NoError(t, engine.Run(t.Context(), enginetest.Open(t, "cpu"), func(s *tensor.Scope) error {
				logits := m.Forward(s, ids).Select(0, 1).Take(0, tensor.From(c.Positions)).Take(1, tensor.From(c.Tokens))
				assert.InDeltaSlice(t, slices.Concat(c.Logits...), enginetest.Floats(t, logits), tinyTolerance)
				return nil
			}))
		})
	}
}

func TestForwardRefusesWrongShapes(t *testing.T) {
	m := loadLM(t, tiny("llama"))
	forward := engine.Compile(enginetest.Open(t, "cpu"), func(s *tensor.Scope, ids *tensor.Tensor) *tensor.Tensor {
		return m.Forward(s, ids)
	})
	for _, dims := range [][]int{{3}, {1, 401}} {
		_, err := forward.Call(t.Context(), tensor.Full(tensor.Int32, 0, dims...))
		assert.ErrorContains(t, err, "must be [batch, length], with a length of at most 400")
	}
}

func TestProjectionsHavePEFTsNames(t *testing.T) {
	type layer struct {
		name    string
		in, out int
	}
	for folder, want := range map[string]layer{
		tiny("qwen3"): {"model.layers.1.mlp.down_proj", 24, 16},
		edited(t, "gpt2", renaming("transformer.", "")): {"transformer.h.1.mlp.c_proj", 48, 12},
	} {
		all := loadLM(t, folder).Projections()
		got := layer{name: all[len(all)-1].Name}
		got.in, got.out = all[len(all)-1].Features()
		assert.Equal(t, want, got)
	}
}

func TestAdaptersAloneAreTrainedAndCheckpointsChangeNoGradient(t *testing.T) {
	for _, name := range []string{"gpt2", "qwen3"} {
		t.Run(name, func(t *testing.T) {
			m := loadLM(t, tiny(name))
			require.Empty(t, nn.Params(m))
			rng := rand.New(rand.NewPCG(1, 2))
			for _, p := range m.Projections() {
				in, out := p.Features()
				p.Adapter = nn.NewLinear(rng, in, out, nn.NoBias())
			}
			params := nn.Params(m)
			require.Len(t, params, len(m.Projections()))

			e, ids := enginetest.Open(t, "cpu"), tensor.From(casesOf(t, name)[1].IDs, 1, -1)
			gradients := func(opts ...models.ForwardOption) (all [][]float32, arena int64) {
				f := engine.Compile(e, func(s *tensor.Scope, ids *tensor.Tensor) []*tensor.Tensor {
					return s.Grad(m.Hidden(s, ids, opts...).Sin().Mean(), params...)
				})
				grads, err := f.Call(t.Context(), ids)
				require.NoError(t, err)
				for _, g := range grads {
					all = append(all, enginetest.Floats(t, g))
					require.NotZero(t, slices.Max(all[len(all)-1]))
				}
				return all, f.Plans()[0].LargestLive
			}
			want, plain := gradients()
			got, checkpointed := gradients(models.Checkpointed())
			assert.Equal(t, want, got)
			assert.Less(t, checkpointed, plain)
		})
	}
}

func TestACloneRunsOnAnotherEngine(t *testing.T) {
	m, c := loadLM(t, tiny("llama")), casesOf(t, "llama")[0]
	checkLogits(t, enginetest.Open(t, "cpu"), m, c, tinyTolerance)
	clone, err := nn.Clone(m)
	require.NoError(t, err)
	assert.NotSame(t, m.Projections()[0], clone.Projections()[0])
	checkGreedy(t, models.NewGenerator(enginetest.Open(t, "cpu"), clone), clone, c)
}
