package models_test

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise/reprise/internal/test/enginetest"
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
		"the old name of rope_type":       {"llama", []edit{configuring(`"rope_scaling": {"type": "llama3", ` + llama3 + `}`)}},
		"gpt2 without a head":             {"gpt2", []edit{renaming("transformer.", ""), configuring(`"architectures": ["GPT2Model"]`)}},
		"qwen2 without a head":            {"qwen2", []edit{renaming("model.", ""), configuring(`"architectures": ["Qwen2Model"]`)}},
		"tied, stored as the head":        {"qwen2", []edit{renaming("model.embed_tokens", "lm_head")}},
		"tied, stored twice":              {"qwen2", []edit{storingHead("model.embed_tokens.weight", 1)}},
		"untied, and said to be tied":     {"llama", []edit{configuring(`"tie_word_embeddings": true`)}},
		"biases that qwen2 does not heed": {"qwen2", []edit{configuring(`"attention_bias": true, "mlp_bias": true`)}},
		"biases that qwen3 does not heed": {"qwen3", []edit{configuring(`"mlp_bias": true`)}},
		"gpt2 in other models' words":     {"gpt2", []edit{configuring(`"n_head": 4, "num_attention_heads": 3`)}},
		"rope_theta twice":                {"qwen3", []edit{configuring(`"rope_theta": 7, "rope_parameters": {"rope_theta": 1e6}`)}},
		"rope_scaling beside rope_parameters": {"qwen3", []edit{configuring(
			`"rope_scaling": {"type": "default"}, "rope_parameters": {"rope_type": "yarn", "rope_theta": 7}`)}},
		"the original length at the top": {"llama", []edit{configuring(
			`"original_max_position_embeddings": 64, "rope_scaling": {"rope_type": "llama3", ` + strings.Replace(llama3, "64", "9", 1) + `}`)}},
		"weights under another name": {"qwen2", []edit{configuring(`"transformers_weights": "other.safetensors"`), func(t testing.TB, dir string) {
			require.NoError(t, os.Rename(filepath.Join(dir, "model.safetensors"), filepath.Join(dir, "other.safetensors")))
		}}},
		"Infinity and NaN": {"llama", []edit{
			appending("config.json", `"time_step_limit": [0.0, Infinity]`), appending("generation_config.json", `"length_penalty": -Infinity`),
			appending("model.safetensors.index.json", `"loss": NaN`), appending("tokenizer_config.json", `"model_max_length": Infinity`)}},
		"dynamic rope, within its length": {"qwen2", []edit{configuring(`"rope_scaling": {"type": "dynamic", "factor": 4}`)}},
		"qwen2 without layer_types":       {"qwen2_sliding", []edit{configuring(`"layer_types": null`)}},
		"gemma2 without layer_types":      {"gemma2", []edit{configuring(`"layer_types": null, "hidden_act": "gelu"`)}},
		"gemma3 in transformers 4": {"gemma3_text", []edit{configuring(`"layer_types": null, "sliding_window_pattern": 3, "rope_parameters": null,
			"rope_theta": 300, "rope_local_base_freq": 40, "rope_scaling": {"rope_type": "linear", "factor": 8}`)}},
		"gemma3 under its modules' names": {"gemma3", []edit{renaming(
			"language_model.model.", "model.language_model.", "vision_tower", "model.vision_tower", "multi_modal", "model.multi_modal")}},
		"phi3's first name for longrope": {"phi3", []edit{configuring(
			`"rope_scaling": {"type": "su", "short_factor": [1, 1.5, 3], "long_factor": [2, 4, 9]}`)}},
		"experts in transformers 4": {"qwen3_moe", []edit{configuring(`"num_local_experts": null, "num_experts": 5`)}},
		"an old causal mask":        {"gpt2", []edit{adding("transformer.h.0.attn.bias", 1, 1, 4, 4)}},
		"old frequencies":           {"llama", []edit{adding("model.layers.1.self_attn.rotary_emb.inv_freq", 4)}},
		"no generation config":      {"gpt2", []edit{removing("generation_config.json")}},
		"a BOM and CRLF": {"gpt2", []edit{rewriting("config.json", func(text string) string {
			return "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n")
		})}},
	} {
		t.Run(name, func(t *testing.T) {
			checkLogits(t, e, loadLM(t, edited(t, c.model, c.edits...)), casesOf(t, c.model)[2], tinyTolerance) // longer than a window
		})
	}
}

// storingHead stores a multiple of the token embedding as the output layer.
func storingHead(embedding string, times float64) edit {
	return func(t testing.TB, dir string) {
		resaving(func(all tensors) {
			value, err := all[embedding].Load()
			require.NoError(t, err)
			all["lm_head.weight"] = tensor.NewVariable(value.Scale(times))
		})(t, dir)
	}
}

func TestAStoredHeadIsTiedOnlyIfItIsTheSame(t *testing.T) {
	e := enginetest.Open(t, "cpu")
	for model, embedding := range map[string]string{"gpt2": "transformer.wte.weight", "llama": "model.embed_tokens.weight"} {
		for _, bits := range []int{0, 8} {
			load := func(times float64) (logits []float32, variables int) {
				dir := widened(t, model, configuring(`"tie_word_embeddings": true`), storingHead(embedding, times))
				m := loadLM(t, dir, models.Quantize(bits))
				return feed(t, models.NewGenerator(e, m).NewConversation(), 3, 70), len(maps.Collect(nn.Variables(m)))
			}
			want, tied := load(1)
			got, untied := load(-2)
			for i := range want {
				want[i] *= -2
			}
			assert.InDeltaSlice(t, want, got, tinyTolerance, "%s, %d bits", model, bits)
			assert.Less(t, tied, untied, "%s, %d bits", model, bits)
		}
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
		`model_type is "mamba", which is not supported; a language model must be altered, gemma2, gemma3, gemma3_text, gpt2, llama,`: {
			"llama", configuring(`"model_type": "mamba"`)},
		`model_type is "electra"`:                 {"bert", configuring(`"model_type": "electra"`)},
		`"LlamaForSequenceClassification"`:        {"llama", configuring(`"architectures": ["LlamaForSequenceClassification"]`)},
		`"BertForTokenClassification"`:            {"bert", configuring(`"architectures": ["BertForTokenClassification"]`)},
		`quantization_config is {"bits":4}`:       {"llama", configuring(`"quantization_config": {"bits": 4}`)},
		`rope_type is "mrope"`:                    {"qwen2", configuring(`"rope_scaling": {"type": "mrope", "factor": 4}`)},
		`rope_type is "proportional"`:             {"gemma3_text", configuring(`"rope_parameters": {"sliding_attention": {"rope_type": "proportional"}}`)},
		`use_bidirectional_attention is true`:     {"gemma3_text", configuring(`"use_bidirectional_attention": true`)},
		`attn_logit_softcapping is 50`:            {"gemma3_text", configuring(`"attn_logit_softcapping": 50`)},
		`hidden_activation is "mish"`:             {"gemma2", configuring(`"hidden_activation": "mish"`)},
		`layer_types is "chunked_attention"`:      {"gemma2", configuring(`"layer_types": ["full_attention", "chunked_attention"]`)},
		`partial_rotary_factor is 0.5`:            {"llama", configuring(`"partial_rotary_factor": 0.5`)},
		`rope_interleaved is true`:                {"llama", configuring(`"rope_interleaved": true`)},
		`layer_types is "sliding_attention"`:      {"llama", configuring(`"layer_types": ["full_attention", "sliding_attention"]`)},
		`hidden_act is "mish"`:                    {"llama", configuring(`"hidden_act": "mish"`)},
		`add_cross_attention is true`:             {"gpt2", configuring(`"add_cross_attention": true`)},
		`position_embedding_type is "alibi"`:      {"bert", configuring(`"position_embedding_type": "alibi"`)},
		`an adapter_config.json of its own`:       {"llama", writing("adapter_config.json", `{"peft_type": "LORA"}`)},
		`is_decoder is true`:                      {"bert", configuring(`"is_decoder": true`)},
		`is_causal is false`:                      {"llama", configuring(`"is_causal": false`)},
		`is_causal is true`:                       {"bert", configuring(`"is_causal": true`)},
		`per_layer_config is`:                     {"llama", configuring(`"per_layer_config": {"1": {"rms_norm_eps": 1}}`)},
		`configuration_files is`:                  {"gpt2", configuring(`"configuration_files": ["config.4.0.0.json"]`)},
		`rope_parameters.full_attention is`:       {"qwen3", configuring(`"rope_parameters": {"full_attention": {"rope_theta": 7}}`)},
		`model_kwargs is {"variant":"ema"}`:       {"bert", setting("sentence_bert_config.json", `"model_kwargs": {"variant": "ema"}`)},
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

		"n_layer cannot be the string":                      {"gpt2", configuring(`"n_layer": "two"`)},
		"n_layer is 1000000000, and must be from 1 to":      {"gpt2", configuring(`"n_layer": 1000000000`)},
		"hidden_size is -16":                                {"bert", configuring(`"hidden_size": -16`)},
		"num_attention_heads is 0":                          {"qwen2", configuring(`"num_attention_heads": 0`)},
		"must be a multiple of n_head, 0":                   {"gpt2", configuring(`"n_head": 0`)},
		"must be a multiple of num_key_value_heads, 3":      {"llama", configuring(`"num_key_value_heads": 3`)},
		"layer_types has 1 entries":                         {"gemma2", configuring(`"layer_types": ["full_attention"]`)},
		"there is no sliding_window":                        {"gemma2", configuring(`"sliding_window": null`)},
		"sliding_window is 0":                               {"mistral", configuring(`"sliding_window": 0`)},
		"final_logit_softcapping is 0":                      {"gemma2", configuring(`"final_logit_softcapping": 0`)},
		"short_factor must be 3 positive numbers":           {"phi3", configuring(`"rope_scaling": {"type": "su", "short_factor": [1]}`)},
		"linear needs a factor":                             {"llama", configuring(`"rope_scaling": {"type": "linear"}`)},
		"num_experts_per_tok is 6, and must be from 1 to 5": {"qwen3_moe", configuring(`"num_experts_per_tok": 6`)},
		"model.layers.0.mlp.experts.5.up_proj.weight":       {"qwen3_moe", configuring(`"num_experts": 6`)},
		"head_dim is 7":                                     {"llama", configuring(`"head_dim": 7`)},
		"max_position_embeddings is 2000000000":             {"llama", configuring(`"max_position_embeddings": 2000000000`)},
		"rms_norm_eps is NaN":                               {"qwen3", appending("config.json", `"rms_norm_eps": NaN`)},
		"rope_theta is 0":                                   {"qwen3", configuring(`"rope_theta": 0`)},
		"high_freq_factor is 0":                             {"llama", configuring(`"rope_scaling": {"rope_type": "llama3"}`)},
		"makes lm_head.weight too large":                    {"llama", configuring(`"vocab_size": 4000000, "hidden_size": 200000`)},
		"model.embed_tokens.weight":                         {"qwen2", configuring(`"vocab_size": 4000000`)},
		"model.layers.2.input_layernorm.weight":             {"qwen2", configuring(`"num_hidden_layers": 3, "layer_types": null`)},
		"transformer.h.1.attn.c_attn.bias":                  {"gpt2", configuring(`"n_layer": 1`)},
		"lm_head.weight":                                    {"qwen2", configuring(`"tie_word_embeddings": false`)},
		`default_prompt_name is "q", which is not among`:    {"bert", setting("config_sentence_transformers.json", `"default_prompt_name": "q"`)},
		"sentence_bert_config.json: max_seq_length is -40":  {"bert", setting("sentence_bert_config.json", `"max_seq_length": -40`)},
	} {
		assert.ErrorContains(t, loadError(t, c.model, c.edit), want)
	}
}

func TestTheGenerationConfigGivesDefaultsAndStopTokens(t *testing.T) {
	const file = "generation_config.json"
	for members, want := range map[string]models.GenerateOptions{
		`"temperature": 0.6, "min_p": null, "num_beams": 1`: {},
		`"max_length": 20`:              {},
		`"max_length": 30`:              {MaxLength: 30},
		`"do_sample": true`:             {Temperature: 1, TopK: 50},
		`"do_sample": true, "top_p": 0`: {Temperature: 1, TopK: 1},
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

func TestConfigJSONSaysHowToGenerateOnlyWhereNothingElseDoes(t *testing.T) {
	old, sampling := removing("generation_config.json"), configuring(`"do_sample": true, "top_k": 7`)
	for dir, want := range map[string]models.GenerateOptions{edited(t, "gpt2", sampling): {}, edited(t, "gpt2", sampling, old): {Temperature: 1, TopK: 7}} {
		got, err := loadLM(t, dir).Defaults()
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	_, err := loadLM(t, edited(t, "gpt2", configuring(`"num_beams": 4`), old)).Defaults()
	assert.ErrorContains(t, err, "config.json: num_beams is 4")
}
