package models_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/enginetest"
	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

func TestEveryWayOfSavingAModelGivesItsLogits(t *testing.T) {
	const llama3 = `"factor": 8, "low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 64`
	e := enginetest.Open(t, "cpu")
	for name, c := range map[string]struct {
		model string
		edits []edit
	}{
		"transformers 5": {"llama", []edit{configuring(
			`"rope_theta": null, "rope_scaling": null, "rope_parameters": {"rope_type": "llama3", "rope_theta": 500, ` + llama3 + `}`)}},
		"transformers 5, plain rope": {"qwen3", []edit{configuring(
			`"rope_theta": null, "rope_parameters": {"rope_type": "default", "rope_theta": 1e6}`)}},
		"the old name of rope_type": {"llama", []edit{configuring(`"rope_scaling": {"type": "llama3", ` + llama3 + `}`)}},
		"gpt2 without a head":       {"gpt2", []edit{renaming("transformer.", ""), configuring(`"architectures": ["GPT2Model"]`)}},
		"qwen2 without a head":      {"qwen2", []edit{renaming("model.", ""), configuring(`"architectures": ["Qwen2Model"]`)}},
		"tied, stored as the head":  {"qwen2", []edit{renaming("model.embed_tokens", "lm_head")}},
		"tied, stored twice":        {"qwen2", []edit{adding("lm_head.weight", 260, 16)}},
		"an old causal mask":        {"gpt2", []edit{adding("transformer.h.0.attn.bias", 1, 1, 4, 4)}},
		"old frequencies":           {"llama", []edit{adding("model.layers.1.self_attn.rotary_emb.inv_freq", 4)}},
		"no generation config":      {"gpt2", []edit{removing("generation_config.json")}},
		"a BOM and CRLF": {"gpt2", []edit{rewriting("config.json", func(text string) string {
			return "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n")
		})}},
	} {
		t.Run(name, func(t *testing.T) {
			checkLogits(t, e, loadLM(t, edited(t, c.model, c.edits...)), casesOf(t, c.model)[0], tinyTolerance)
		})
	}
}

func TestWeightsKeepTheirPrecisionUnlessConverted(t *testing.T) {
	for name, stored := range map[string]tensor.DType{"llama": tensor.BFloat16, "qwen2": tensor.Float16} {
		for want, opts := range map[tensor.DType][]models.LoadOption{stored: nil, tensor.Float32: {models.Float32()}} {
			m := loadLM(t, tiny(name), opts...)
			for path, v := range nn.Variables(m) {
				require.Equal(t, want, v.DType(), path)
			}
			checkLogits(t, enginetest.Open(t, "cpu"), m, casesOf(t, name)[0], tinyTolerance)
		}
	}
}

// loadError returns the error of loading a tiny model that has been edited.
func loadError(t *testing.T, model string, e edit) error {
	if model == "bert" {
		_, err := models.LoadEncoder(t.Context(), edited(t, model, e))
		return err
	}
	_, err := models.LoadLM(t.Context(), edited(t, model, e))
	return err
}

type badModel struct {
	model string
	edit  edit
}

func TestWhatIsNotImplementedIsRefusedByName(t *testing.T) {
	for want, c := range map[string]badModel{
		`model_type is "mamba", which is not supported; a language model must be gpt2, llama, qwen2 or qwen3`: {
			"llama", configuring(`"model_type": "mamba"`)},
		`model_type is "roberta"`:                 {"bert", configuring(`"model_type": "roberta"`)},
		`"LlamaForSequenceClassification"`:        {"llama", configuring(`"architectures": ["LlamaForSequenceClassification"]`)},
		`"BertForTokenClassification"`:            {"bert", configuring(`"architectures": ["BertForTokenClassification"]`)},
		`quantization_config is {"bits":4}`:       {"llama", configuring(`"quantization_config": {"bits": 4}`)},
		`rope_type is "yarn"`:                     {"qwen2", configuring(`"rope_scaling": {"type": "yarn", "factor": 4}`)},
		`rope_type is "linear"`:                   {"qwen3", configuring(`"rope_parameters": {"rope_type": "linear"}`)},
		`partial_rotary_factor is 0.5`:            {"llama", configuring(`"partial_rotary_factor": 0.5`)},
		`rope_interleaved is true`:                {"llama", configuring(`"rope_interleaved": true`)},
		`use_sliding_window is true`:              {"qwen2", configuring(`"use_sliding_window": true`)},
		`layer_types is "sliding_attention"`:      {"qwen3", configuring(`"layer_types": ["full_attention", "sliding_attention"]`)},
		`hidden_act is "mish"`:                    {"llama", configuring(`"hidden_act": "mish"`)},
		`add_cross_attention is true`:             {"gpt2", configuring(`"add_cross_attention": true`)},
		`position_embedding_type is "alibi"`:      {"bert", configuring(`"position_embedding_type": "alibi"`)},
		`is_decoder is true`:                      {"bert", configuring(`"is_decoder": true`)},
		`pooling_mode is "median"`:                {"bert", setting("1_Pooling/config.json", `"pooling_mode": "median"`)},
		`transformer_task is "fill-mask"`:         {"bert", setting("sentence_bert_config.json", `"transformer_task": "fill-mask"`)},
		`truncate_dim is 8`:                       {"bert", setting("config_sentence_transformers.json", `"truncate_dim": 8`)},
		`is "sentence_transformers.models.Dense"`: {"bert", rewriting("modules.json", strings.NewReplacer("Normalize", "Dense").Replace)},
	} {
		err := loadError(t, c.model, c.edit)
		assert.ErrorContains(t, err, want)
		assert.ErrorIs(t, err, errors.ErrUnsupported, want)
	}
}

func TestADamagedModelIsAnErrorThatNamesTheCause(t *testing.T) {
	const pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a2146\nsize 548105171\n"
	for want, c := range map[string]badModel{
		"has no config.json":                      {"gpt2", removing("config.json")},
		"has no tokenizer.json":                   {"gpt2", removing("tokenizer.json")},
		"has no model.safetensors":                {"gpt2", removing("model.safetensors")},
		"has no model-00002-of-00002.safetensors": {"llama", removing("model-00002-of-00002.safetensors")},
		"has no 1_Pooling/config.json":            {"bert", removing("1_Pooling/config.json")},
		"config.json is malformed":                {"gpt2", writing("config.json", `{"model_type": "gpt2",`)},
		"generation_config.json is malformed":     {"gpt2", writing("generation_config.json", "")},
		"Git LFS":                                 {"gpt2", writing("model.safetensors", pointer)},
		"model.safetensors":                       {"qwen2", rewriting("model.safetensors", func(s string) string { return s[:len(s)-9] })},

		"n_layer cannot be the string":                     {"gpt2", configuring(`"n_layer": "two"`)},
		"n_layer is 1000000000, and must be from 1 to":     {"gpt2", configuring(`"n_layer": 1000000000`)},
		"hidden_size is -16":                               {"bert", configuring(`"hidden_size": -16`)},
		"num_attention_heads is 0":                         {"qwen2", configuring(`"num_attention_heads": 0`)},
		"must be a multiple of n_head, 0":                  {"gpt2", configuring(`"n_head": 0`)},
		"must be a multiple of num_key_value_heads, 3":     {"llama", configuring(`"num_key_value_heads": 3`)},
		"head_dim is 7":                                    {"llama", configuring(`"head_dim": 7`)},
		"max_position_embeddings is 2000000000":            {"llama", configuring(`"max_position_embeddings": 2000000000`)},
		"rope_theta is 0":                                  {"qwen3", configuring(`"rope_theta": 0`)},
		"high_freq_factor is 0":                            {"llama", configuring(`"rope_scaling": {"rope_type": "llama3"}`)},
		"makes lm_head.weight too large":                   {"llama", configuring(`"vocab_size": 4000000, "hidden_size": 200000`)},
		"model.embed_tokens.weight":                        {"qwen2", configuring(`"vocab_size": 4000000`)},
		"model.layers.2.input_layernorm.weight":            {"qwen2", configuring(`"num_hidden_layers": 3, "layer_types": null`)},
		"transformer.h.1.attn.c_attn.bias":                 {"gpt2", configuring(`"n_layer": 1`)},
		"lm_head.weight":                                   {"qwen2", configuring(`"tie_word_embeddings": false`)},
		`default_prompt_name is "q", which is not among`:   {"bert", setting("config_sentence_transformers.json", `"default_prompt_name": "q"`)},
		"sentence_bert_config.json: max_seq_length is -40": {"bert", setting("sentence_bert_config.json", `"max_seq_length": -40`)},
	} {
		assert.ErrorContains(t, loadError(t, c.model, c.edit), want)
	}
}

func TestTheGenerationConfigGivesDefaultsAndStopTokens(t *testing.T) {
	const file = "generation_config.json"
	for members, want := range map[string]models.GenerateOptions{
		`"temperature": 0.6, "min_p": null, "num_beams": 1`: {},
		`"do_sample": true`: {Temperature: 1, TopK: 50},
		`"do_sample": true, "temperature": 0.6, "top_k": 20, "top_p": 0.9, "repetition_penalty": 1.1, "max_new_tokens": 7`: {
			Temperature: 0.6, TopK: 20, TopP: 0.9, RepetitionPenalty: 1.1, MaxTokens: 7},
	} {
		got, err := loadLM(t, edited(t, "qwen2", setting(file, members))).Defaults()
		require.NoError(t, err)
		assert.Equal(t, want, got, members)
	}
	_, err := loadLM(t, edited(t, "qwen2", setting(file, `"no_repeat_ngram_size": 3`))).Defaults()
	assert.ErrorContains(t, err, "no_repeat_ngram_size is 3")

	assert.Equal(t, []int32{257}, loadLM(t, tiny("qwen2")).StopTokens())
	assert.Equal(t, []int32{5, 6, 257}, loadLM(t, edited(t, "qwen2", setting(file, `"eos_token_id": [5, 6]`))).StopTokens())
}
