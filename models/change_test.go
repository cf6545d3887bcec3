package models_test

import (
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/internal/test/fixture"
	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/models/lora"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/nn/weights"
	"github.com/reprise/reprise/tensor"
)

func feed(t *testing.T, c *models.Conversation, ids ...int32) []float32 {
	t.Helper()
	logits, err := c.Feed(t.Context(), ids)
	require.NoError(t, err)
	return logits
}

func TestAnAdapterLoadedAfterGeneratingGivesTheLogitsOfPEFT(t *testing.T) {
	expected := fixture.Load(t, "lora/testdata/expected.json.gz")
	ids, err := tensor.Values[int32](expected.Tensor(t, "ids"))
	require.NoError(t, err)
	want := enginetest.Floats(t, expected.Tensor(t, "llama-peft/logits"))[4*260 : 5*260] // after the first row

	for _, mode := range enginetest.AllModes {
		m, ctx := loadLM(t, tiny("llama")), engine.WithMode(t.Context(), mode)
		g := models.NewGenerator(enginetest.Open(t, "cpu"), m)
		begun := g.NewConversation()
		for _, part := range [][]int32{ids[:3], ids[3:4]} {
			_, err := begun.Feed(ctx, part)
			require.NoError(t, err)
		}
		_, err := lora.Load(m, "lora/testdata/llama-peft")
		require.NoError(t, err)

		for c, rest := range map[*models.Conversation][]int32{begun: ids[4:5], g.NewConversation(): ids[:5]} {
			got, err := c.Feed(ctx, rest)
			require.NoError(t, err)
			assert.InDeltaSlice(t, want, got, tinyTolerance, mode)
		}
	}
}

// scaled is a user's adapter, with a weight that nn.Variables cannot see.
type scaled struct {
	By     float64
	hidden *nn.Linear
}

func (a *scaled) Forward(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
	return a.hidden.Forward(s, x).Scale(a.By)
}

func TestAConversationFollowsEveryChangeToItsModel(t *testing.T) {
	rng, e := rand.New(rand.NewPCG(1, 2)), enginetest.Open(t, "cpu")
	m, saved := loadLM(t, widened(t, "llama")), filepath.Join(t.TempDir(), "adapter.safetensors")
	value := m.Projections()[2] // the first layer's, so that it shows in the KV cache
	in, out := value.Features()
	own := &scaled{By: 1, hidden: nn.NewLinear(rng, in, out)}
	random := func(v *tensor.Variable) *tensor.Tensor { return tensor.Normal(rng, v.Shape()...).Cast(v.DType()) }
	var adapter *lora.Adapter

	g := models.NewGenerator(e, m)
	conversation := g.NewConversation()
	feed(t, conversation, 1, 2, 3)
	before := feed(t, conversation, 4)
	for _, c := range []struct {
		name     string
		compiles bool
		change   func() error
	}{
		{"a new adapter", true, func() (err error) {
			adapter, err = lora.New(m, rng, lora.Config{Targets: []string{"v_proj"}})
			require.NoError(t, err)
			require.NoError(t, weights.Save(saved, adapter))
			b := adapter.Layers[value.Name].B
			return b.Store(random(b))
		}},
		{"a step of training", false, func() error {
			return engine.Run(t.Context(), e, func(s *tensor.Scope) error {
				b := adapter.Layers[value.Name].B
				b.Set(s, b.Get(s).Scale(-1))
				return nil
			})
		}},
		{"other weights", false, func() error { return weights.Load(saved, adapter) }},
		{"a user's adapter", true, func() error { value.Adapter = own; return nil }},
		{"its setting", true, func() error { own.By = 3; return nil }},
		{"its hidden weight", false, func() error { return own.hidden.Weight.Store(random(own.hidden.Weight)) }},
		{"no adapter", true, func() error { value.Adapter = nil; return nil }},
		{"a merged weight", false, func() error { return value.Weight.Store(random(value.Weight)) }},
		{"a quantised layer", true, func() (err error) {
			value.Quantized, err = nn.Quantize(value.Weight, 4)
			value.Weight = nil
			return err
		}},
	} {
		compiles := e.Stats().Compiles
		require.NoError(t, c.change(), c.name)
		conversation.Truncate(3)
		got := feed(t, conversation, 4)
		if !c.compiles {
			assert.Equal(t, compiles, e.Stats().Compiles, c.name)
		}
		assert.InDeltaSlice(t, feed(t, models.NewGenerator(e, m).NewConversation(), 1, 2, 3, 4), got, tinyTolerance, c.name)
		assert.Greater(t, distance(before, got), 100*tinyTolerance, c.name)
		before = got
	}
}

// distance returns the largest difference.
func distance(a, b []float32) (most float64) {
	for i := range a {
		most = max(most, float64(a[i]-b[i]), float64(b[i]-a[i]))
	}
	return most
}

func TestAnEmbedderFollowsItsModel(t *testing.T) {
	c, m := readJSON[encoderCases](t, tiny("bert"), "expected.json"), loadEncoder(t, tiny("bert"))
	embedder, blocks := models.NewEmbedder(enginetest.Open(t, "cpu"), m), m.Blocks
	for name, change := range map[string]func(){
		"an adapter":   func() { m.Blocks[0].Out.Adapter = nn.NewLinear(rand.New(rand.NewPCG(1, 2)), 16, 16) },
		"fewer layers": func() { m.Blocks = slices.Clone(blocks[:1]) },
	} {
		checkEmbeddings(t, embedder, c.Texts[:1], c.Embeddings["saved"][:1])
		change()
		got, err := embedder.Embed(t.Context(), c.Texts[:1])
		require.NoError(t, err)
		assert.Greater(t, distance(c.Embeddings["saved"][0], got[0].Vector), 100*tinyTolerance, name)
		m.Blocks, blocks[0].Out.Adapter = blocks, nil
	}
}
