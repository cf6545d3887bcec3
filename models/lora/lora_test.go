package lora_test

import (
	"encoding/json"
	"errors"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/test/enginetest"
	"github.com/reprise/reprise/internal/test/fixture"
	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/models/lora"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

var tolerance = fixture.Tolerance{Rel: 1e-4, Abs: 1e-4}

// baseOf loads the model of an adapter in testdata, such as "gpt2-peft".
func baseOf(t *testing.T, adapter string) *models.LM {
	t.Helper()
	name, _, _ := strings.Cut(adapter, "-")
	lm, err := models.LoadLM(t.Context(), "../testdata/"+name)
	require.NoError(t, err)
	return lm
}

func loaded(t *testing.T, adapter string) (*models.LM, *lora.Adapter) {
	t.Helper()
	lm := baseOf(t, adapter)
	a, err := lora.Load(lm, "testdata/"+adapter)
	require.NoError(t, err)
	return lm, a
}

func logits(t *testing.T, e *engine.Engine, lm *models.LM, ids *tensor.Tensor) *tensor.Tensor {
	t.Helper()
	out, err := engine.Compile(e, func(s *tensor.Scope, ids *tensor.Tensor) *tensor.Tensor { return lm.Forward(s, ids) }).Call(t.Context(), ids)
	require.NoError(t, err)
	return out
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return string(content)
}

// affordable returns all the adapters for the CPU, and the first few for a driver
// that may be slow to compile.
func affordable(e *engine.Engine, few int, names ...string) []string {
	if e.Device().Spec == "cpu" {
		return names
	}
	return names[:few]
}

func TestLogitsAreThoseOfPEFTWhicheverWroteTheAdapter(t *testing.T) {
	want := fixture.Load(t, "testdata/expected.json.gz")
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
		e := open()
		for _, name := range affordable(e, 2, "gpt2-peft", "llama-ours", "gpt2-ours", "llama-peft", "qwen2-peft", "qwen3-peft",
			"gemma2-peft", "gemma3-peft", "mistral-peft", "phi3-peft", "qwen3_moe-peft") {
			lm, _ := loaded(t, name)
			want.Check(t, name+"/logits", logits(t, e, lm, want.Tensor(t, "ids")), tolerance)
		}
	})
}

func TestGradientsThroughCheckpointsAreThoseOfPEFTAndReachTheAdapterAlone(t *testing.T) {
	want := fixture.Load(t, "testdata/expected.json.gz")
	enginetest.Devices(t, func(t *testing.T, open func(...engine.Option) *engine.Engine) {
		e := open()
		for _, name := range affordable(e, 1, "gpt2-peft", "llama-ours", "gemma2-peft", "phi3-peft", "qwen3_moe-peft") {
			lm, a := loaded(t, name)
			params := nn.Params(a)
			assert.ElementsMatch(t, params, nn.Params(lm))
			grads, err := engine.Compile(e, func(s *tensor.Scope, ids *tensor.Tensor) []*tensor.Tensor {
				logits := lm.Forward(s.WithTraining(false), ids, models.Checkpointed())
				return s.Grad(nn.CrossEntropy(logits.Slice(1, 0, -1), ids.Slice(1, 1, ids.Dim(1))), params...)
			}).Call(t.Context(), want.Tensor(t, "ids"))
			require.NoError(t, err)
			for path, v := range nn.Variables(a) {
				want.Check(t, name+"/"+path, grads[slices.Index(params, v)], fixture.Tolerance{Rel: 1e-3, Abs: 1e-5})
			}
		}
	})
}

func TestSaveWritesTheFilesThatPEFTWasShownToRead(t *testing.T) {
	for _, base := range []string{"gpt2", "llama"} {
		stored, dir := "testdata/"+base+"-ours", filepath.Join(t.TempDir(), "new", "folder")
		a, err := lora.New(baseOf(t, base), rand.New(rand.NewPCG(1, 2)), lora.Config{Rank: 2, Base: "models/testdata/" + base})
		require.NoError(t, err)
		require.NoError(t, a.Save(dir))
		assert.JSONEq(t, read(t, stored, "adapter_config.json"), read(t, dir, "adapter_config.json"))

		_, a = loaded(t, base+"-ours")
		require.NoError(t, a.Save(dir))
		assert.Equal(t, read(t, stored, "adapter_model.safetensors"), read(t, dir, "adapter_model.safetensors"))
	}
}

func TestAnAdapterOfPEFTKeepsItsMeaningWhenSavedAgain(t *testing.T) {
	want, e := fixture.Load(t, "testdata/expected.json.gz"), enginetest.Open(t, "cpu")
	for _, name := range []string{"llama-peft", "qwen2-peft", "qwen3-peft"} {
		_, a := loaded(t, name)
		dir, lm := t.TempDir(), baseOf(t, name)
		require.NoError(t, a.Save(dir))
		_, err := lora.Load(lm, dir)
		require.NoError(t, err)
		want.Check(t, name+"/logits", logits(t, e, lm, want.Tensor(t, "ids")), tolerance)
	}
}

func TestANewAdapterChangesNothingAndPicksItsTargets(t *testing.T) {
	e, ids, rng := enginetest.Open(t, "cpu"), tensor.From([]int32{1, 2, 3}, 1, 3), rand.New(rand.NewPCG(1, 2))
	lm := baseOf(t, "gpt2")
	for want, config := range map[string]lora.Config{
		`no layer "proj" to adapt; it has c_attn, c_proj, c_fc`: {Targets: []string{"c_fc", "proj"}},
		"the rank is 1025": {Rank: 1025},
		"alpha is -1":      {Alpha: -1},
		"the dropout is 1": {Dropout: 1},
	} {
		_, err := lora.New(lm, rng, config)
		assert.ErrorContains(t, err, want)
	}

	a, err := lora.New(lm, rng, lora.Config{Targets: []string{"mlp.c_proj"}})
	require.NoError(t, err)
	assert.Equal(t, []string{"transformer.h.0.mlp.c_proj", "transformer.h.1.mlp.c_proj"}, slices.Sorted(maps.Keys(a.Layers)))
	fixture.Equal(t, logits(t, e, baseOf(t, "gpt2"), ids), logits(t, e, lm, ids), fixture.Tolerance{})

	_, err = lora.Load(lm, "testdata/gpt2-peft")
	assert.ErrorContains(t, err, "already has an adapter")
}

// edited returns a copy of gpt2-peft with one setting changed, as Windows might save it.
func edited(t *testing.T, setting string, value any) string {
	t.Helper()
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata/gpt2-peft")))
	var config map[string]any
	require.NoError(t, json.Unmarshal([]byte(read(t, dir, "adapter_config.json")), &config))
	config[setting] = value
	text, err := json.MarshalIndent(config, "\r", " ")
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "adapter_config.json"), append([]byte("\ufeff"), text...), 0o600))
	return dir
}

// For each pattern, Python's re.fullmatch picks the layers that gpt2-peft has.
func TestAPatternOfTargetsIsReadAsPythonReadsIt(t *testing.T) {
	want, e := fixture.Load(t, "testdata/expected.json.gz"), enginetest.Open(t, "cpu")
	for _, pattern := range []string{
		`^(?!.*mlp).*\.c_(attn|proj)$`, `.*(?<!mlp)\.c_\w+`, `(?i).*ATTN\.C_ATTN|.*n\.c_proj\Z`,
		`transformer\.h\.\d{,2}\.(?P<part>attn)\.c_((?P=part)|proj)`,
	} {
		lm := baseOf(t, "gpt2")
		_, err := lora.Load(lm, edited(t, "target_modules", pattern))
		require.NoError(t, err, pattern)
		want.Check(t, "gpt2-peft/logits", logits(t, e, lm, want.Tensor(t, "ids")), tolerance)
	}
}

func TestUnsupportedSettingsAreRefusedByName(t *testing.T) {
	lm := baseOf(t, "gpt2")
	for setting, value := range map[string]any{
		"peft_type": "IA3", "task_type": "SEQ_CLS", "bias": "all", "init_lora_weights": "pissa", "use_dora": true,
		"lora_bias": true, "modules_to_save": []string{"lm_head"}, "rank_pattern": map[string]int{"c_attn": 2},
		"alpha_pattern": map[string]int{"c_attn": 2}, "layer_replication": [][]int{{0, 1}},
		"trainable_token_indices": []int{0}, "alora_invocation_tokens": []int{1}, "a_later_invention": 1,
	} {
		_, err := lora.Load(lm, edited(t, setting, value))
		assert.ErrorIs(t, err, errors.ErrUnsupported)
		assert.ErrorContains(t, err, setting+" is ")
	}
	_, err := lora.Load(lm, edited(t, "a_later_invention", nil))
	assert.NoError(t, err)
}

func TestAnAdapterThatDoesNotFitLeavesTheModelAlone(t *testing.T) {
	lm := baseOf(t, "gpt2")
	for want, dir := range map[string]string{
		"over the limit of 1 MiB": edited(t, "revision", strings.Repeat("a", 1<<20)),
		"r cannot be the string":  edited(t, "r", "4"),
		"match none of them":      "testdata/llama-peft",
		"float32 [3 12] in":       edited(t, "r", 4),
		"the rank is 99999999":    edited(t, "r", 99999999),
		"unexpected in the file: base_model.model.transformer.h.0.attn.c_proj": edited(t, "target_modules", []string{"c_attn"}),
		"missing from the file: base_model.model.transformer.h.0.mlp.c_fc":     edited(t, "target_modules", "all-linear"),
		"unexpected in the file: base_model.model.transformer.h.1.attn.c_attn": edited(t, "layers_to_transform", 0),
		"unexpected in the file: base_model.model.transformer.h.0.attn.c_attn": edited(t, "exclude_modules", `.*0\.attn\.c_attn`),
		"target_modules: the pattern cannot be read":                           edited(t, "target_modules", "a)(b"),
		"must each be a list of names":                                         edited(t, "target_modules", 3),
		"over the limit of 64 KiB":                                             edited(t, "target_modules", strings.Repeat("a", 64<<10+1)),
		"backtracks too much":                                                  edited(t, "target_modules", `((.*)*(?=.)\2?)*\d{9}`),
		"is not a folder with an adapter":                                      t.TempDir(),
	} {
		_, err := lora.Load(lm, dir)
		assert.ErrorContains(t, err, want)
	}
	assert.Empty(t, nn.Params(lm))
}
