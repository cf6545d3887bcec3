package models

import (
	"cmp"
	"fmt"
	"math"

	"github.com/reprise/reprise/models/internal/setting"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

const gpt2Prefix = "transformer."

func init() {
	Register("gpt2", Architecture{
		Load: loadGPT2, Prefix: gpt2Prefix, Classes: []string{"GPT2LMHeadModel", "GPT2Model"},
		// A few of the output layer's inputs are so large that 8 bits add over 1% to the perplexity.
		Float16Vocabulary: true,
	})
}

// gpt2 is the decoder of Radford et al., "Language Models are Unsupervised
// Multitask Learners" (2019).
type gpt2 struct {
	Tokens, Positions *nn.Embedding
	Blocks            []*gpt2Block
	Norm              *nn.LayerNorm

	sizes DecoderSizes
}

func (m *gpt2) Sizes() DecoderSizes { return m.sizes }

func (m *gpt2) Forward(s *tensor.Scope, ids *tensor.Tensor, p *Pass) *tensor.Tensor {
	x := m.Tokens.Forward(s, ids).Add(m.Positions.Forward(s, p.Positions()))
	for _, b := range m.Blocks {
		x = p.Block(s, x, b.Forward)
	}
	return m.Norm.Forward(s, x)
}

type gpt2Block struct {
	AttendNorm *nn.LayerNorm
	QKV, Out   *Projection
	FeedNorm   *nn.LayerNorm
	Up, Down   *Projection

	heads      int
	scoreScale float64
	activate   setting.Activation
}

func (b *gpt2Block) Forward(s *tensor.Scope, x *tensor.Tensor, p *Pass) *tensor.Tensor {
	qkv := splitHeads(b.QKV.Forward(s, b.AttendNorm.Forward(s, x)), 3*b.heads).Chunk(1, 3)
	attended := p.Attend(s, qkv[0], qkv[1], qkv[2], nn.ScoreScale(b.scoreScale))
	x = p.Trim(x.Add(b.Out.Forward(s, joinHeads(attended))))

	h := b.activate(b.Up.Forward(s, b.FeedNorm.Forward(s, x)))
	return x.Add(b.Down.Forward(s, h))
}

type gpt2Config struct {
	Vocabulary int     `json:"vocab_size"`
	Positions  int     `json:"n_positions"`
	Width      int     `json:"n_embd"`
	Layers     int     `json:"n_layer"`
	Heads      int     `json:"n_head"`
	FeedWidth  int     `json:"n_inner"`
	Activation string  `json:"activation_function"`
	Epsilon    float64 `json:"layer_norm_epsilon"`
	Tied       bool    `json:"tie_word_embeddings"`

	ScaleByWidth bool `json:"scale_attn_weights"`
	ScaleByLayer bool `json:"scale_attn_by_inverse_layer_idx"`
}

func readGPT2Config(l *Loader) (gpt2Config, error) {
	c := gpt2Config{ // transformers' defaults
		Vocabulary: 50257, Positions: 1024, Width: 768, Layers: 12, Heads: 12,
		Activation: "gelu_new", Epsilon: 1e-5, Tied: true, ScaleByWidth: true,
	}
	aliases := struct { // the names that other models use, which outrank GPT-2's own
		Positions *int `json:"max_position_embeddings"`
		Width     *int `json:"hidden_size"`
		Layers    *int `json:"num_hidden_layers"`
		Heads     *int `json:"num_attention_heads"`
	}{&c.Positions, &c.Width, &c.Layers, &c.Heads}
	if err := cmp.Or(l.Config(&c), l.Config(&aliases)); err != nil {
		return c, err
	}
	c.FeedWidth = cmp.Or(c.FeedWidth, 4*c.Width)
	return c, cmp.Or(
		l.config.checkFixed(fixedLayerSettings),
		setting.CheckActivation("activation_function", c.Activation),
		setting.CheckSize("vocab_size", c.Vocabulary, setting.MaxVocabulary),
		setting.CheckSize("n_positions", c.Positions, setting.MaxPositions),
		setting.CheckSize("n_embd", c.Width, setting.MaxWidth),
		setting.CheckSize("n_inner", c.FeedWidth, setting.MaxWidth),
		setting.CheckSize("n_layer", c.Layers, setting.MaxLayers),
		setting.CheckDivides("n_head", c.Heads, "n_embd", c.Width),
		setting.CheckPositive("layer_norm_epsilon", c.Epsilon),
	)
}

func loadGPT2(l *Loader) (*LM, error) {
	c, err := readGPT2Config(l)
	if err != nil {
		return nil, err
	}
	// GPT-2's linear layers are transformers' Conv1D, whose weight is [in, out], except in GGUF.
	conv1D := func(name string, in, out int) *Projection {
		if _, ok := l.weights().(*ggufStore); ok {
			return l.Linear(name, in, out, true)
		}
		return &Projection{Name: gpt2Prefix + name, Weight: l.Variable(name+".weight", in, out), Bias: l.Variable(name+".bias", out), Transposed: true}
	}

	tokens, output := l.Vocabulary("wte", c.Vocabulary, c.Width, c.Tied)
	m := &gpt2{
		Tokens:    tokens,
		Positions: l.Embedding("wpe", c.Positions, c.Width),
		Norm:      l.LayerNorm("ln_f", c.Width, c.Epsilon),
		sizes:     DecoderSizes{MaxLength: c.Positions, Layers: c.Layers, KeyHeads: c.Heads, HeadWidth: c.Width / c.Heads},
	}
	for i := range c.Layers {
		at := fmt.Sprintf("h.%d.", i)
		b := &gpt2Block{
			AttendNorm: l.LayerNorm(at+"ln_1", c.Width, c.Epsilon),
			QKV:        conv1D(at+"attn.c_attn", c.Width, 3*c.Width),
			Out:        conv1D(at+"attn.c_proj", c.Width, c.Width),
			FeedNorm:   l.LayerNorm(at+"ln_2", c.Width, c.Epsilon),
			Up:         conv1D(at+"mlp.c_fc", c.Width, c.FeedWidth),
			Down:       conv1D(at+"mlp.c_proj", c.FeedWidth, c.Width),

			heads: c.Heads, scoreScale: 1, activate: setting.Activations[c.Activation],
		}
		if c.ScaleByWidth {
			b.scoreScale /= math.Sqrt(float64(c.Width / c.Heads))
		}
		if c.ScaleByLayer {
			b.scoreScale /= float64(i + 1)
		}
		m.Blocks = append(m.Blocks, b)
		l.Skip(at+"attn.bias", at+"attn.masked_bias") // the causal mask, in old files
	}
	return &LM{Decoder: m, Output: output}, nil
}
