package models

import (
	"cmp"
	"context"
	"fmt"

	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

// llama is the decoder of Touvron et al., "LLaMA: Open and Efficient Foundation
// Language Models" (2023), with grouped queries. Qwen2 adds biases to the
// queries, keys and values. Qwen3 instead normalises each query and key.
type llama struct {
	Tokens *nn.Embedding
	Blocks []block
	Norm   *nn.RMSNorm
}

func (m *llama) forward(s *tensor.Scope, ids *tensor.Tensor, p pass) *tensor.Tensor {
	return m.Norm.Forward(s, p.through(s, m.Blocks, m.Tokens.Forward(s, ids)))
}

func (m *llama) blocks() []block { return m.Blocks }

type llamaBlock struct {
	AttendNorm     *nn.RMSNorm
	Q, K, V, Out   *Projection
	QNorm, KNorm   *nn.RMSNorm // nil but in Qwen3
	Rotary         *nn.Rotary
	FeedNorm       *nn.RMSNorm
	Gate, Up, Down *Projection

	layer, heads, keyHeads int
	activate               activation
}

func (b *llamaBlock) forward(s *tensor.Scope, x *tensor.Tensor, p pass) *tensor.Tensor {
	h := p.normalize(s, b.AttendNorm, x)
	q := splitHeads(h.project(s, b.Q), b.heads)
	k := splitHeads(h.project(s, b.K), b.keyHeads)
	v := splitHeads(h.project(s, b.V), b.keyHeads)
	if b.QNorm != nil {
		q, k = b.QNorm.Forward(s, q), b.KNorm.Forward(s, k)
	}
	q, k = b.Rotary.Forward(s, q, p.positions), b.Rotary.Forward(s, k, p.positions)
	attended := p.attend(s, b.layer, q, k, v)
	x = p.wanted(b.layer, x.Add(b.Out.Forward(s, joinHeads(attended))))

	h = p.normalize(s, b.FeedNorm, x)
	return x.Add(b.Down.Forward(s, b.activate(h.project(s, b.Gate)).Mul(h.project(s, b.Up))))
}

func (b *llamaBlock) projections() []*Projection {
	return []*Projection{b.Q, b.K, b.V, b.Out, b.Gate, b.Up, b.Down}
}

func loadLlama(ctx context.Context, src *source) (*LM, error) {
	c, err := readLlamaConfig(src)
	if err != nil {
		return nil, err
	}
	w, err := src.weights(ctx, "model.")
	if err != nil {
		return nil, err
	}

	tokens, output := w.vocabulary("embed_tokens", c.Vocabulary, c.Width, c.Tied)
	m := &llama{Tokens: tokens, Norm: w.rmsNorm("norm", c.Width, c.Epsilon)}
	rotary := new(nn.Rotary)
	queries, keys := c.Heads*c.HeadWidth, c.KeyHeads*c.HeadWidth
	for i := range c.Layers {
		at := fmt.Sprintf("layers.%d.", i)
		b := &llamaBlock{
			AttendNorm: w.rmsNorm(at+"input_layernorm", c.Width, c.Epsilon),
			Q:          w.linear(at+"self_attn.q_proj", c.Width, queries, c.qkvBias),
			K:          w.linear(at+"self_attn.k_proj", c.Width, keys, c.qkvBias),
			V:          w.linear(at+"self_attn.v_proj", c.Width, keys, c.qkvBias),
			Out:        w.linear(at+"self_attn.o_proj", queries, c.Width, c.AttentionBias),
			Rotary:     rotary,
			FeedNorm:   w.rmsNorm(at+"post_attention_layernorm", c.Width, c.Epsilon),
			Gate:       w.linear(at+"mlp.gate_proj", c.Width, c.FeedWidth, c.FeedBias),
			Up:         w.linear(at+"mlp.up_proj", c.Width, c.FeedWidth, c.FeedBias),
			Down:       w.linear(at+"mlp.down_proj", c.FeedWidth, c.Width, c.FeedBias),

			layer: i, heads: c.Heads, keyHeads: c.KeyHeads, activate: activations[c.Activation],
		}
		if c.headNorms {
			b.QNorm = w.rmsNorm(at+"self_attn.q_norm", c.HeadWidth, c.Epsilon)
			b.KNorm = w.rmsNorm(at+"self_attn.k_norm", c.HeadWidth, c.Epsilon)
		}
		m.Blocks = append(m.Blocks, b)
		w.skip(at + "self_attn.rotary_emb.inv_freq") // in old files; it follows from the configuration
	}
	if err := w.finish(); err != nil {
		return nil, err
	}
	// The tables are the one thing that is allocated, so they wait until the weights are known to fit.
	*rotary = *nn.NewRotary(c.rope.frequencies(c.HeadWidth), c.Positions)
	sizes := decoderSizes{positions: c.Positions, layers: c.Layers, keyHeads: c.KeyHeads, headWidth: c.HeadWidth}
	return &LM{Decoder: m, Output: output, sizes: sizes}, nil
}

type llamaConfig struct {
	Vocabulary    int     `json:"vocab_size"`
	Positions     int     `json:"max_position_embeddings"`
	Width         int     `json:"hidden_size"`
	FeedWidth     int     `json:"intermediate_size"`
	Layers        int     `json:"num_hidden_layers"`
	Heads         int     `json:"num_attention_heads"`
	KeyHeads      int     `json:"num_key_value_heads"`
	HeadWidth     int     `json:"head_dim"`
	Activation    string  `json:"hidden_act"`
	Epsilon       float64 `json:"rms_norm_eps"`
	Tied          bool    `json:"tie_word_embeddings"`
	AttentionBias bool    `json:"attention_bias"`
	FeedBias      bool    `json:"mlp_bias"`

	LayerTypes []string `json:"layer_types"`

	class              string // how transformers' names for the model begin
	qkvBias, headNorms bool
	rope               rope
}

// llamaDefaults has transformers' defaults for each model_type.
var llamaDefaults = map[string]llamaConfig{
	"llama": {class: "Llama", Vocabulary: 32000, Positions: 2048, FeedWidth: 11008},
	"qwen2": {class: "Qwen2", Vocabulary: 151936, Positions: 32768, FeedWidth: 22016, qkvBias: true},
	"qwen3": {class: "Qwen3", Vocabulary: 151936, Positions: 32768, FeedWidth: 22016, HeadWidth: 128, headNorms: true},
}

func readLlamaConfig(src *source) (llamaConfig, error) {
	c := llamaDefaults[src.config.Type]
	c.Width, c.Layers, c.Heads, c.Activation, c.Epsilon = 4096, 32, 32, "silu", 1e-6
	err := src.config.decode(&c)
	if err != nil {
		return c, err
	}
	if c.rope, err = readRope(src.config, c.Positions); err != nil {
		return c, err
	}
	for _, kind := range c.LayerTypes {
		if kind != "full_attention" {
			return c, refuse(configFile, "layer_types", kind, "every layer must be full_attention")
		}
	}
	c.KeyHeads = cmp.Or(c.KeyHeads, c.Heads)
	c.HeadWidth = cmp.Or(c.HeadWidth, c.Width/max(c.Heads, 1))
	switch src.config.Type { // only Llama heeds both settings of biases
	case "qwen2":
		c.AttentionBias, c.FeedBias = false, false
	case "qwen3":
		c.FeedBias = false
	}
	c.qkvBias = c.qkvBias || c.AttentionBias
	return c, cmp.Or(
		src.config.checkArchitectures(c.class+"ForCausalLM", c.class+"Model"),
		checkActivation("hidden_act", c.Activation),
		checkSize("vocab_size", c.Vocabulary, maxVocabulary),
		checkSize("hidden_size", c.Width, maxWidth),
		checkSize("intermediate_size", c.FeedWidth, maxWidth),
		checkSize("num_hidden_layers", c.Layers, maxLayers),
		checkSize("num_attention_heads", c.Heads, maxHeads),
		checkDivides("num_key_value_heads", c.KeyHeads, "num_attention_heads", c.Heads),
		checkSize("head_dim", c.HeadWidth, maxHeadWidth),
		checkDivides("the size of a rotated pair", 2, "head_dim", c.HeadWidth),
		checkSize("max_position_embeddings", c.Positions, maxRotaryTable/max(c.HeadWidth, maxRotaryTable/maxPositions)),
		checkPositive("rms_norm_eps", c.Epsilon),
	)
}
