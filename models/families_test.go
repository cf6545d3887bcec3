package models_test

import (
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/internal/test/vktest"
	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/models/lora"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

func TestFamiliesMatchTransformers(t *testing.T) {
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
		e := open()
		for _, name := range []string{"gemma2", "gemma3", "gemma3_text", "mistral", "phi3", "qwen2_sliding", "qwen3_moe"} {
			t.Run(name, func(t *testing.T) {
				m, cases := loadLM(t, tiny(name)), casesOf(t, name)
				g := models.NewGenerator(e, m)
				if e.Device().Spec != "cpu" {
					cases = cases[1:2] // the long one; each shape costs its shaders
					if !vktest.Long() {
						if name != "qwen3_moe" && name != "gemma2" {
							t.Skip("set REPRISE_TEST_LONG=1 to run this family on Vulkan")
						}
						checkLogits(t, e, m, cases[0], tinyTolerance)
						return
					}
				}
				for _, c := range cases {
					checkLogits(t, e, m, c, tinyTolerance)
					checkGreedy(t, g, m, c)
				}
			})
		}
	})
}

func TestRopeSetsHowFarAModelSees(t *testing.T) {
	for name, c := range map[string]struct {
		model, settings string
		want            int
	}{
		"YaRN extends a length that was left as it was": {"qwen2", `"rope_scaling": {"type": "yarn", "factor": 4}`, 1600},
		"and no other":                       {"mistral", `"use_cache": true`, 400},
		"LongRoPE stops at its long factors": {"phi3", `"use_cache": true`, 400},
		"unless they are the short ones": {"phi3",
			`"rope_scaling": {"type": "longrope", "short_factor": [1, 2, 3], "long_factor": [1, 2, 3]}`, 1600},
	} {
		assert.Equal(t, c.want, loadLM(t, edited(t, c.model, configuring(c.settings))).MaxLength(), name)
	}
}

func TestALongContextTakesLongRopesLongFactors(t *testing.T) {
	e, long := enginetest.Open(t, "cpu"), readJSON[[]lmCase](t, tiny("phi3"), "long.json")[0]
	m := loadLM(t, tiny("phi3"), models.ContextLength(5000))
	assert.Equal(t, 1600, m.MaxLength())
	checkLogits(t, e, m, long, tinyTolerance)
	checkGreedy(t, models.NewGenerator(e, m), m, long)

	m = loadLM(t, tiny("phi3"), models.ContextLength(400))
	checkLogits(t, e, m, casesOf(t, "phi3")[0], tinyTolerance)
	err := collect(models.NewGenerator(e, m).NewConversation().Generate(t.Context(), long.IDs, greedy(1))).Err
	assert.ErrorContains(t, err, "is 400; that can be raised to 1600, with --context or models.ContextLength")

	m = loadLM(t, tiny("gemma3_text"), models.ContextLength(15)) // under its window
	assert.Equal(t, 15, m.MaxLength())
	checkLogits(t, e, m, casesOf(t, "gemma3_text")[0], tinyTolerance)

	lacking := configuring(`"rope_scaling": {"type": "longrope", "short_factor": [1, 2, 3]}`)
	_, err = models.LoadLM(t.Context(), edited(t, "phi3", lacking), models.ContextLength(401))
	assert.ErrorContains(t, err, "long_factor must be 3 positive numbers")
}

// Layers of these are 32 wide, and so are quantised. Each is compared with the same weights as floats.
func TestFamiliesQuantize(t *testing.T) {
	e := enginetest.Open(t, "cpu")
	for _, name := range []string{"gemma2", "mistral", "phi3", "qwen3_moe"} {
		for _, bits := range []int{8, 4} {
			m := loadLM(t, tiny(name), models.Quantize(bits), models.Float32Activations())
			ids := casesOf(t, name)[1].IDs[:40]
			c := models.NewGenerator(e, m).NewConversation()
			feed(t, c, ids[:39]...)
			got := feed(t, c, ids[39])

			require.NoError(t, engine.Run(t.Context(), e, func(s *tensor.Scope) error {
				for _, p := range m.Projections() {
					if p.Experts != 0 {
						require.NotNil(t, p.Quantized, p.Name)
					}
					if p.Quantized != nil {
						p.Weight = tensor.NewVariable(tensor.From(enginetest.Floats(t, p.Quantized.Get(s)), p.Quantized.Shape()...))
						p.Quantized = nil
					}
				}
				return nil
			}))
			assert.InDeltaSlice(t, feed(t, models.NewGenerator(e, m).NewConversation(), ids...), got, tinyTolerance, "%s, %d bits", name, bits)
		}
	}
}

func TestTheChunkedLossHasTheSoftCap(t *testing.T) {
	m := loadLM(t, tiny("gemma2"))
	require.NoError(t, engine.Run(t.Context(), enginetest.Open(t, "cpu"), func(s *tensor.Scope) error {
		hidden := tensor.Full(tensor.Float32, 1000, 1, 16)
		logits := enginetest.Floats(t, m.Head(s, hidden))
		assert.InDelta(t, 6, slices.Max(logits), 1e-5)

		loss, err := nn.ChunkedCrossEntropy(s, m.Output, hidden, tensor.From([]int{slices.Index(logits, slices.Min(logits))})).Item()
		assert.Less(t, loss, 12+math.Log(260))
		return err
	}))
}

func TestEachFamilyLearnsAnAdapterThatLoadsBack(t *testing.T) {
	e := enginetest.Open(t, "cpu")
	for _, model := range []string{tiny("gemma2"), tiny("gemma3"), tiny("mistral"), tiny("phi3"), tinyGGUF("qwen3moe")} {
		t.Run(filepath.Base(model), func(t *testing.T) {
			trained, loaded := loadLM(t, model), loadLM(t, model)
			_, err := lora.Load(loaded, trainAdapter(t, e, trained))
			require.NoError(t, err)
			assert.Equal(t, lastLogits(t, e, trained, "abab"), lastLogits(t, e, loaded, "abab"))
		})
	}
}

// transformers 5 saves them so with save_original_format=False.
func TestExpertsLoadFromTensorsThatHaveThemAll(t *testing.T) {
	fusing := resaving(func(all tensors) {
		for _, layer := range []int{0, 2} {
			at := fmt.Sprintf("model.layers.%d.mlp.experts.", layer)
			for fused, names := range map[string][]string{"gate_up_proj": {"gate_proj", "up_proj"}, "down_proj": {"down_proj"}} {
				var rows []float32
				for expert := range 5 {
					for _, name := range names {
						name = fmt.Sprintf("%s%d.%s.weight", at, expert, name)
						weight, err := all[name].Load()
						require.NoError(t, err)
						rows = append(rows, enginetest.Floats(t, weight.Cast(tensor.Float32))...)
						delete(all, name)
					}
				}
				all[at+fused] = tensor.NewVariable(tensor.From(rows, 5, -1, 32))
			}
		}
	})
	checkLogits(t, enginetest.Open(t, "cpu"), loadLM(t, edited(t, "qwen3_moe", fusing)), casesOf(t, "qwen3_moe")[1], tinyTolerance)
}
