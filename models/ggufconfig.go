package models

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/reprise/reprise/models/internal/gguf"
	"github.com/reprise/reprise/models/internal/setting"
)

// A ggufArchitecture says how one of llama.cpp's architectures becomes one of transformers'.
type ggufArchitecture struct {
	modelType string
	names     ggufNames
	describe  func(*ggufConfig) // adds what not all architectures have

	interleaved bool // the rows of each head of queries and keys are in pairs that rotate together
	normOffset  bool // each norm's weight has had 1 added
}

var ggufArchitectures = map[string]ggufArchitecture{
	"llama":    {modelType: "llama", names: ggufLlamaNames, describe: (*ggufConfig).llama, interleaved: true},
	"qwen2":    {modelType: "qwen2", names: ggufLlamaNames, describe: (*ggufConfig).llama},
	"qwen3":    {modelType: "qwen3", names: ggufLlamaNames, describe: (*ggufConfig).llama},
	"qwen3moe": {modelType: "qwen3_moe", names: ggufLlamaNames, describe: (*ggufConfig).qwen3MoE},
	"gemma2":   {modelType: "gemma2", names: ggufGemmaNames, describe: (*ggufConfig).gemma2, normOffset: true},
	"gemma3":   {modelType: "gemma3_text", names: ggufGemmaNames, describe: (*ggufConfig).gemma3, normOffset: true},
	"phi3":     {modelType: "phi3", names: ggufPhi3Names, describe: (*ggufConfig).phi3},
	"gpt2":     {modelType: "gpt2", names: ggufGPT2Names, describe: (*ggufConfig).gpt2},
}

// ggufConfig translates a file's keys to a config.json. Where a key may be absent, the
// default is llama.cpp's.
type ggufConfig struct {
	*gguf.File
	prefix string // of the architecture's keys
	values settings

	width, layers, heads, headWidth, positions int
}

type settings = map[string]any

// configOf returns the text of a model's config.json, and the width of its heads.
func (a ggufArchitecture) configOf(file *gguf.File, name string) (text []byte, headWidth int, err error) {
	c := &ggufConfig{File: file, prefix: name + ".", values: settings{"model_type": a.modelType}}
	c.width, c.layers, c.heads = c.size("embedding_length", setting.MaxWidth), c.size("block_count", setting.MaxLayers), c.size("attention.head_count", setting.MaxHeads)
	c.positions, c.headWidth = c.size("context_length", setting.MaxPositions), c.integer("attention.key_length", c.width/c.heads)
	c.set(settings{
		"hidden_size": c.width, "num_hidden_layers": c.layers, "num_attention_heads": c.heads, "max_position_embeddings": c.positions,
		"tie_word_embeddings": c.Tensors["output.weight"] == nil,
	})
	if tokens := c.Tensors["token_embd.weight"]; tokens != nil {
		c.values["vocab_size"] = tokens.Shape[0]
	}
	c.only("attention.value_length", c.headWidth)
	if !gguf.Get(&c.Metadata, c.prefix+"attention.causal", true) {
		c.Refuse(c.prefix+"attention.causal", "")
	}
	for _, unheeded := range []string{"vocab_size", "tensor_data_layout", "use_parallel_residual", "rope.scaling.finetuned"} {
		c.Has(c.prefix + unheeded)
	}
	a.describe(c)
	if c.RefuseRest(c.prefix); c.Has("tokenizer.ggml.tokens") {
		c.generation()
	}
	if c.Err() != nil {
		return nil, 0, c.Err()
	}
	text, err = json.Marshal(c.values)
	return text, c.headWidth, err
}

func (c *ggufConfig) set(more settings) { maps.Copy(c.values, more) }

func (c *ggufConfig) integer(key string, otherwise int) int { return c.Int(c.prefix+key, otherwise) }

func (c *ggufConfig) number(key string, otherwise float64) float64 {
	return c.Float(c.prefix+key, otherwise)
}

func (c *ggufConfig) need(key string) {
	if !c.Has(c.prefix + key) {
		c.Fail(fmt.Errorf("it lacks the key %s; convert the model again", c.prefix+key))
	}
}

// size returns an integer that the file must have. It is in range even if that fails.
func (c *ggufConfig) size(key string, limit int) int {
	c.need(key)
	size := c.integer(key, 1)
	if size < 1 || size > limit {
		c.Fail(fmt.Errorf("%s is %d, and must be from 1 to %d", c.prefix+key, size, limit))
		return 1
	}
	return size
}

// only refuses a key that has any other value.
func (c *ggufConfig) only(key string, value int) {
	if c.integer(key, value) != value {
		c.Refuse(c.prefix+key, fmt.Sprint("it must be ", value))
	}
}

// positive returns a number, or nil if it is absent or 0, as what is switched off is.
func (c *ggufConfig) positive(key string, otherwise float64) any {
	if x := c.number(key, otherwise); x > 0 {
		return x
	}
	return nil
}

// generation adds the stop tokens, and the sampling that the model's authors advise.
func (c *ggufConfig) generation() {
	v := c.Vocabulary()
	if c.values["eos_token_id"] = v.Stop; v.Begin >= 0 {
		c.values["bos_token_id"] = v.Begin
	}
	c.values["do_sample"] = c.Float(ggufSampling+"temp", 0) > 0
	for key, name := range ggufSamplingNames {
		if c.Has(ggufSampling + key) {
			c.values[name] = c.Float(ggufSampling+key, 0)
		}
	}
}

const ggufSampling = "general.sampling."

// ggufSamplingNames has transformers' name for each key of sampling that is implemented.
var ggufSamplingNames = map[string]string{
	"temp": "temperature", "top_k": "top_k", "top_p": "top_p", "min_p": "min_p", "penalty_repeat": "repetition_penalty",
}

// checkGGUFSampling refuses the other keys of sampling, such as Mirostat. They are only advice, so the file itself does not fail.
func checkGGUFSampling(file *gguf.File) error {
	m := &gguf.Metadata{Values: file.Values}
	idle := []string{"mirostat_tau", "mirostat_eta", "xtc_threshold"} // unless another key switches their sampler on
	for _, key := range slices.AppendSeq(idle, maps.Keys(ggufSamplingNames)) {
		m.Has(ggufSampling + key)
	}
	if window := ggufSampling + "penalty_last_n"; m.Int(window, -1) != -1 && m.Float(ggufSampling+"penalty_repeat", 1) != 1 {
		m.Refuse(window, "it must be -1, which is the whole text")
	}
	m.RefuseRest(ggufSampling)
	return m.Err()
}

func (c *ggufConfig) gpt2() {
	c.need("attention.layer_norm_epsilon")
	c.only("attention.head_count_kv", c.heads)
	c.set(settings{"n_inner": c.size("feed_forward_length", setting.MaxWidth), "layer_norm_epsilon": c.number("attention.layer_norm_epsilon", 0)})
}

// rotary adds what Llama and all its descendants have.
func (c *ggufConfig) rotary() {
	c.need("attention.layer_norm_rms_epsilon")
	c.Has(c.prefix + "attention.layer_norm_epsilon") // the converter copies it, though no layer uses it
	c.set(settings{
		"intermediate_size": c.size("feed_forward_length", setting.MaxWidth), "num_key_value_heads": c.integer("attention.head_count_kv", c.heads),
		"head_dim": c.headWidth, "rms_norm_eps": c.number("attention.layer_norm_rms_epsilon", 0),
		"rope_theta": c.number("rope.freq_base", 10000), "rope_scaling": c.ropeScaling(),
	})
}

func (c *ggufConfig) ropeScaling() settings {
	const typeKey = "rope.scaling.type"
	kind, factor := gguf.Get(&c.Metadata, c.prefix+typeKey, "linear"), c.number("rope.scaling.factor", c.number("rope.scale_linear", 0))
	original := c.integer("rope.scaling.original_context_length", c.positions)
	scaled := kind != "none" && factor != 0 && factor != 1

	// Tensors may divide each frequency: always, as in Llama 3, or by the length, as in Phi-3.
	short, long := c.floats(ggufRopeShort), c.floats(ggufRopeLong)
	if always := c.floats(ggufRope); always != nil {
		short, long, original = always, always, c.positions
	}
	attention := c.number("rope.scaling.attn_factor", 1)
	switch {
	case short == nil && attention != 1:
		c.Refuse(c.prefix+"rope.scaling.attn_factor", "without a factor for each frequency it must be 1")
	case (short != nil || long != nil) && scaled && kind != "longrope":
		c.Refuse(c.prefix+"rope.scaling.factor", "a model that has a factor for each frequency cannot have another")
	case short != nil || long != nil:
		return settings{
			"rope_type": "longrope", "short_factor": short, "long_factor": long, "original_max_position_embeddings": original,
			"factor": float64(c.positions) / math.Max(float64(original), 1), "attention_factor": attention,
		}
	case !scaled:
	case kind == "linear":
		return settings{"rope_type": kind, "factor": factor}
	case kind == "yarn":
		if key := "rope.scaling.yarn_ext_factor"; c.number(key, 1) != 1 {
			c.Refuse(c.prefix+key, "it must be 1")
		}
		return settings{
			"rope_type": kind, "factor": factor, "original_max_position_embeddings": original,
			"beta_fast": c.number("rope.scaling.yarn_beta_fast", 32), "beta_slow": c.number("rope.scaling.yarn_beta_slow", 1),
		}
	default:
		c.Refuse(c.prefix+typeKey, "it must be none, linear or yarn")
	}
	return nil
}

// floats returns the elements of a short vector, or nil if there is none.
func (c *ggufConfig) floats(name string) []float32 {
	t := c.Tensors[name]
	if t == nil {
		return nil
	}
	values, err := readFloats(t, setting.MaxHeadWidth)
	if err == nil && slices.ContainsFunc(values, func(x float32) bool { return !(x > 0 && x <= math.MaxFloat32) }) {
		err = fmt.Errorf("it is damaged: tensor %s has a factor that is not positive and finite", name)
	}
	c.Fail(err)
	return values
}

func (c *ggufConfig) llama() {
	c.rotary()
	c.only("rope.dimension_count", c.headWidth)
	c.set(settings{"attention_bias": c.Tensors["blk.0.attn_output.bias"] != nil, "mlp_bias": c.Tensors["blk.0.ffn_down.bias"] != nil})
}

func (c *ggufConfig) qwen3MoE() {
	c.llama()
	experts := c.size("expert_count", setting.MaxExperts)
	c.set(settings{
		"num_experts": experts, "num_experts_per_tok": c.size("expert_used_count", experts),
		"moe_intermediate_size": c.size("expert_feed_forward_length", setting.MaxWidth), "norm_topk_prob": true,
	})
}

func (c *ggufConfig) phi3() {
	c.rotary()
	c.set(settings{
		"sliding_window":                   c.positive("attention.sliding_window", 0),
		"original_max_position_embeddings": c.integer("rope.scaling.original_context_length", c.positions),
		"partial_rotary_factor":            float64(c.integer("rope.dimension_count", c.headWidth)) / math.Max(float64(c.headWidth), 1),
	})
}

func (c *ggufConfig) gemma2() {
	c.gemma(c.positive("attention.sliding_window", 4096), 2, 46)
	c.set(settings{
		"attn_logit_softcapping":  c.positive("attn_logit_softcapping", 50),
		"final_logit_softcapping": c.positive("final_logit_softcapping", 30),
	})
}

func (c *ggufConfig) gemma3() {
	c.gemma(c.positive("attention.sliding_window", 0), 6, 62)
	c.set(settings{
		"rope_local_base_freq":    c.number("rope.freq_base_swa", 10000),
		"final_logit_softcapping": c.positive("final_logit_softcapping", 0),
	})
}

// gemma adds the layers' windows, which one layer in each period lacks, and the scale of the
// scores. No key has that. It differs only in the 27B model, which is known by its layers.
func (c *ggufConfig) gemma(window any, period, layersIn27B int) {
	c.rotary()
	c.only("rope.dimension_count", c.headWidth)
	period = c.integer("attention.sliding_window_pattern", period)
	kinds := slices.Repeat([]string{"sliding_attention"}, c.layers)
	for i := range kinds {
		if window == nil || period > 0 && (i+1)%period == 0 {
			kinds[i] = "full_attention"
		}
	}
	c.set(settings{"sliding_window": window, "layer_types": kinds, "query_pre_attn_scalar": c.headWidth})
	if c.layers == layersIn27B {
		c.values["query_pre_attn_scalar"] = c.width / c.heads
	}
}
