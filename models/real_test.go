package models_test

import (
	"math"
	"os"
	"path"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/models"
)

const (
	gpt2   = "openai-community/gpt2"
	smolLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
	miniLM = "sentence-transformers/all-MiniLM-L6-v2"
)

func needRealModels(t *testing.T) {
	if os.Getenv("REPRISE_TEST_MODELS") != "1" {
		t.Skip("set REPRISE_TEST_MODELS=1 to download 900 MB of real models")
	}
}

func TestRealLanguageModelsMatchTransformers(t *testing.T) {
	needRealModels(t)
	for _, name := range []string{gpt2, smolLM} {
		t.Run(path.Base(name), func(t *testing.T) {
			enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
				e, m := open(), loadLM(t, name)
				cases := readJSON[[]lmCase](t, "testdata/real", path.Base(name)+".json")
				if e.Device().Software {
					cases = cases[1:]
				}
				g := models.NewGenerator(e, m)
				for _, c := range cases {
					t.Logf("the logits of %d tokens differ by at most %.1e", len(c.IDs), checkLogits(t, e, m, c, 1e-3))
					checkGreedy(t, g, m, c)
				}
			})
		})
	}
}

func TestRealEmbeddingsMatchSentenceTransformers(t *testing.T) {
	needRealModels(t)
	c := readJSON[encoderCases](t, "testdata/real", path.Base(miniLM)+".json")
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
		got, err := quietEmbedder(t, open(), miniLM).Embed(t.Context(), c.Texts)
		require.NoError(t, err)
		require.Len(t, got, len(c.Texts))
		for i, want := range c.Embeddings["saved"] {
			v := got[i].Vector
			require.Len(t, v, len(want))
			cosine := dot(want, v) / math.Sqrt(dot(want, want)*dot(v, v))
			t.Logf("text %d: 1 − cosine is %.1e", i, 1-cosine)
			assert.GreaterOrEqual(t, cosine, 0.9999)
			assert.InDelta(t, 1, dot(v, v), 1e-5)
		}
		assert.True(t, got[len(got)-1].Truncated)
	})
}

func dot(a, b []float32) (sum float64) {
	for i := range a {
		sum += float64(a[i]) * float64(b[i])
	}
	return sum
}
