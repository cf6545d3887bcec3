package models

import (
	"maps"
	"regexp"
)

// These tensors are part of the configuration.
const (
	ggufRope      = "rope_freqs.weight"
	ggufRopeShort = "rope_factors_short.weight"
	ggufRopeLong  = "rope_factors_long.weight"
)

// ggufNames maps llama.cpp's names for layers to those of transformers.
type ggufNames struct {
	outer  map[string]string
	blocks string // what comes before a block's number
	inner  map[string]string
}

var (
	ggufLlamaNames = ggufNames{
		outer:  map[string]string{"token_embd": "model.embed_tokens", "output_norm": "model.norm", "output": "lm_head"},
		blocks: "model.layers.",
		inner: map[string]string{
			"attn_norm": "input_layernorm", "attn_q_norm": "self_attn.q_norm", "attn_k_norm": "self_attn.k_norm",
			"attn_q": "self_attn.q_proj", "attn_k": "self_attn.k_proj", "attn_v": "self_attn.v_proj", "attn_output": "self_attn.o_proj",
			"ffn_norm": "post_attention_layernorm", "ffn_gate": "mlp.gate_proj", "ffn_up": "mlp.up_proj", "ffn_down": "mlp.down_proj",

			// The experts' matrices are one above another.
			"ffn_gate_inp": "mlp.gate", "ffn_gate_exps": "mlp.experts.gate_proj",
			"ffn_up_exps": "mlp.experts.up_proj", "ffn_down_exps": "mlp.experts.down_proj",
		},
	}
	ggufGemmaNames = ggufLlamaNames.with(map[string]string{
		"post_attention_norm": "post_attention_layernorm", "ffn_norm": "pre_feedforward_layernorm", "post_ffw_norm": "post_feedforward_layernorm",
	})
	ggufPhi3Names = ggufLlamaNames.with(map[string]string{"attn_qkv": "self_attn.qkv_proj", "ffn_up": "mlp.gate_up_proj"})
	ggufGPT2Names = ggufNames{
		outer: map[string]string{
			"token_embd": "transformer.wte", "position_embd": "transformer.wpe", "output_norm": "transformer.ln_f", "output": "lm_head",
		},
		blocks: "transformer.h.",
		inner: map[string]string{
			"attn_norm": "ln_1", "attn_qkv": "attn.c_attn", "attn_output": "attn.c_proj",
			"ffn_norm": "ln_2", "ffn_up": "mlp.c_fc", "ffn_down": "mlp.c_proj",
		},
	}
)

func (n ggufNames) with(inner map[string]string) ggufNames {
	n.inner = maps.Clone(n.inner)
	maps.Copy(n.inner, inner)
	return n
}

var ggufName = regexp.MustCompile(`^(?:blk\.(\d+)\.)?(\w+)(\.weight|\.bias)$`)

// translate returns transformers' name for a tensor, or "", and llama.cpp's for its layer.
func (n ggufNames) translate(name string) (translated, layer string) {
	switch m := ggufName.FindStringSubmatch(name); {
	case m == nil:
	case m[1] == "" && n.outer[m[2]] != "":
		return n.outer[m[2]] + m[3], m[2]
	case m[1] != "" && n.inner[m[2]] != "":
		return n.blocks + m[1] + "." + n.inner[m[2]] + m[3], m[2]
	}
	return "", ""
}
