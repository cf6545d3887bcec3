package models

import (
	"cmp"
	"fmt"

	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

func init() {
	for modelType, defaults := range llamaDefaults {
		Register(modelType, Architecture{
			Load:    func(l *Loader) (*LM, error) { return loadLlama(l, defaults) },
			Prefix:  "model.",
			Classes: []string{defaults.class + "ForCausalLM", defaults.class + "Model"},
		})
	}
}

// llama is the decoder of Touvron et al., "LLaMA: Open and Efficient Foundation
// Language Models" (2023), with grouped-query attention. Qwen2 adds biases to the
// queries, keys and values. Qwen3 instead normalises each query and key.
type llama struct {
	Tokens *nn.Embedding
	Blocks []*llamaBlock
	Norm   *nn.RMSNorm

	sizes DecoderSizes
}

func (m *llama) Sizes() DecoderSizes { return m.sizes }

func (m *llama) Forward(s *tensor.Scope, ids *tensor.Tensor, p *Pass) *tensor.Tensor {
	x := m.Tokens.Forward(s, ids)
	for _, b := range m.Blocks {
		x = p.Block(s, x, b.Forward)
	}
	return m.Norm.Forward(s, x)
}

type llamaBlock struct {
	AttendNorm     *nn.RMSNorm
	Q, K, V, Out   *Projection
	QNorm, KNorm   *nn.RMSNorm // nil but in Qwen3
	Rotary         *nn.Rotary
	FeedNorm       *nn.RMSNorm
	Gate, Up, Down *Projection

	heads, keyHeads int
	activate        activation
}

func (b *llamaBlock) Forward(s *tensor.Scope, x *tensor.Tensor, p *Pass) *tensor.Tensor {
	project := p.Normalize(s, b.AttendNorm, x)
	q := splitHeads(project(b.Q), b.heads)
	k := splitHeads(project(b.K), b.keyHeads)
	v := splitHeads(project(b.V), b.keyHeads)
	if b.QNorm != nil {
		q, k = b.QNorm.Forward(s, q), b.KNorm.Forward(s, k)
	}
	q, k = b.Rotary.Forward(s, q, p.Positions()), b.Rotary.Forward(s, k, p.Positions())
	attended := p.Attend(s, q, k, v)
	x = p.Trim(x.Add(b.Out.Forward(s, joinHeads(attended))))

	project = p.Normalize(s, b.FeedNorm, x)
	return x.Add(b.Down.Forward(s, b.activate(project(b.Gate)).Mul(project(b.Up))))
}

func loadLlama(l *Loader, c llamaConfig) (*LM, error) {
	if err := c.read(l); err != nil {
		return nil, err
	}
	rotary := l.Rotary(c.HeadWidth, c.Positions)
	tokens, output := l.Vocabulary("embed_tokens", c.Vocabulary, c.Width, c.Tied)
	m := &llama{
		Tokens: tokens,
		Norm:   l.RMSNorm("norm", c.Width, c.Epsilon),
		sizes:  DecoderSizes{MaxLength: c.Positions, Layers: c.Layers, KeyHeads: c.KeyHeads, HeadWidth: c.HeadWidth},
	}
	queries, keys := c.Heads*c.HeadWidth, c.KeyHeads*c.HeadWidth
	for i := range c.Layers {
		at := fmt.Sprintf("layers.%d.", i)
		b := &llamaBlock{
			AttendNorm: l.RMSNorm(at+"input_layernorm", c.Width, c.Epsilon),
			Q:          l.Linear(at+"self_attn.q_proj", c.Width, queries, c.qkvBias),
			K:          l.Linear(at+"self_attn.k_proj", c.Width, keys, c.qkvBias),
			V:          l.Linear(at+"self_attn.v_proj", c.Width, keys, c.qkvBias),
			Out:        l.Linear(at+"self_attn.o_proj", queries, c.Width, c.AttentionBias),
			Rotary:     rotary,
			FeedNorm:   l.RMSNorm(at+"post_attention_layernorm", c.Width, c.Epsilon),
			Gate:       l.Linear(at+"mlp.gate_proj", c.Width, c.FeedWidth, c.FeedBias),
			Up:         l.Linear(at+"mlp.up_proj", c.Width, c.FeedWidth, c.FeedBias),
			Down:       l.Linear(at+"mlp.down_proj", c.FeedWidth, c.Width, c.FeedBias),

			heads: c.Heads, keyHeads: c.KeyHeads, activate: activations[c.Activation],
		}
		if c.headNorms {
			b.QNorm = l.RMSNorm(at+"self_attn.q_norm", c.HeadWidth, c.Epsilon)
			b.KNorm = l.RMSNorm(at+"self_attn.k_norm", c.HeadWidth, c.Epsilon)
		}
		m.Blocks = append(m.Blocks, b)
		l.Skip(at + "self_attn.rotary_emb.inv_freq") // in old files; it follows from the configuration
	}
	return &LM{Decoder: m, Output: output}, nil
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
}

// llamaDefaults has transformers' defaults for each model_type.
var llamaDefaults = map[string]llamaConfig{
	"llama": {class: "Llama", Vocabulary: 32000, Positions: 2048, FeedWidth: 11008},
	"qwen2": {class: "Qwen2", Vocabulary: 151936, Positions: 32768, FeedWidth: 22016, qkvBias: true},
	"qwen3": {class: "Qwen3", Vocabulary: 151936, Positions: 32768, FeedWidth: 22016, HeadWidth: 128, headNorms: true},
}

// read reads the configuration over the defaults that c has.
func (c *llamaConfig) read(l *Loader) error {
	c.Width, c.Layers, c.Heads, c.Activation, c.Epsilon = 4096, 32, 32, "silu", 1e-6
	if err := l.Config(c); err != nil {
		return err
	}
	for _, kind := range c.LayerTypes {
		if kind != "full_attention" {
			return refuse(configFile, "layer_types", kind, "every layer must be full_attention")
		}
	}
	c.KeyHeads = cmp.Or(c.KeyHeads, c.Heads)
	c.HeadWidth = cmp.Or(c.HeadWidth, c.Width/max(c.Heads, 1))
	switch c.class { // only Llama heeds both settings of biases
	case "Qwen2":
		c.AttentionBias, c.FeedBias = false, false
	case "Qwen3":
		c.FeedBias = false
	}
	c.qkvBias = c.qkvBias || c.AttentionBias
	return cmp.Or(
		l.config.checkFixed(fixedLayerSettings...),
		checkActivation("hidden_act", c.Activation),
		checkSize("vocab_size", c.Vocabulary, maxVocabulary),
		checkSize("hidden_size", c.Width, maxWidth),
		checkSize("intermediate_size", c.FeedWidth, maxWidth),
		checkSize("num_hidden_layers", c.Layers, maxLayers),
		checkSize("num_attention_heads", c.Heads, maxHeads),
		checkDivides("num_key_value_heads", c.KeyHeads, "num_attention_heads", c.Heads),
		checkPositive("rms_norm_eps", c.Epsilon),
	)
}
