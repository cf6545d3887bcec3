package models

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

// gpt2 is the decoder of Radford et al., "Language Models are Unsupervised
// Multitask Learners" (2019).
type gpt2 struct {
	Tokens, Positions *nn.Embedding
	Blocks            []block
	Norm              *nn.LayerNorm
}

func (m *gpt2) forward(s *tensor.Scope, ids *tensor.Tensor, p pass) *tensor.Tensor {
	x := m.Tokens.Forward(s, ids).Add(m.Positions.Forward(s, p.positions))
	return m.Norm.Forward(s, p.through(s, m.Blocks, x))
}

func (m *gpt2) blocks() []block { return m.Blocks }

type gpt2Block struct {
	AttendNorm *nn.LayerNorm
	QKV, Out   *Projection
	FeedNorm   *nn.LayerNorm
	Up, Down   *Projection

	layer, heads int
	scoreScale   float64
	activate     activation
}

func (b *gpt2Block) forward(s *tensor.Scope, x *tensor.Tensor, p pass) *tensor.Tensor {
	qkv := splitHeads(b.QKV.Forward(s, b.AttendNorm.Forward(s, x)), 3*b.heads).Chunk(1, 3)
	attended := p.attend(s, b.layer, qkv[0], qkv[1], qkv[2], nn.ScoreScale(b.scoreScale))
	x = p.wanted(b.layer, x.Add(b.Out.Forward(s, joinHeads(attended))))

	h := b.activate(b.Up.Forward(s, b.FeedNorm.Forward(s, x)))
	return x.Add(b.Down.Forward(s, h))
}

func (b *gpt2Block) projections() []*Projection {
	return []*Projection{b.QKV, b.Out, b.Up, b.Down}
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

func readGPT2Config(src *source) (gpt2Config, error) {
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
	if err := cmp.Or(src.config.decode(&c), src.config.decode(&aliases)); err != nil {
		return c, err
	}
	c.FeedWidth = cmp.Or(c.FeedWidth, 4*c.Width)
	return c, cmp.Or(
		src.config.checkArchitectures("GPT2LMHeadModel", "GPT2Model"),
		checkActivation("activation_function", c.Activation),
		checkSize("vocab_size", c.Vocabulary, maxVocabulary),
		checkSize("n_positions", c.Positions, maxPositions),
		checkSize("n_embd", c.Width, maxWidth),
		checkSize("n_inner", c.FeedWidth, maxWidth),
		checkSize("n_layer", c.Layers, maxLayers),
		checkDivides("n_head", c.Heads, "n_embd", c.Width),
		checkPositive("layer_norm_epsilon", c.Epsilon),
	)
}

func loadGPT2(ctx context.Context, src *source) (*LM, error) {
	c, err := readGPT2Config(src)
	if err != nil {
		return nil, err
	}
	w, err := src.weights(ctx, "transformer.")
	if err != nil {
		return nil, err
	}

	tokens, output := w.vocabulary("wte", c.Vocabulary, c.Width, c.Tied)
	m := &gpt2{
		Tokens:    tokens,
		Positions: w.embedding("wpe", c.Positions, c.Width),
		Norm:      w.layerNorm("ln_f", c.Width, c.Epsilon),
	}
	for i := range c.Layers {
		at := fmt.Sprintf("h.%d.", i)
		b := &gpt2Block{
			AttendNorm: w.layerNorm(at+"ln_1", c.Width, c.Epsilon),
			QKV:        w.transposed(at+"attn.c_attn", c.Width, 3*c.Width),
			Out:        w.transposed(at+"attn.c_proj", c.Width, c.Width),
			FeedNorm:   w.layerNorm(at+"ln_2", c.Width, c.Epsilon),
			Up:         w.transposed(at+"mlp.c_fc", c.Width, c.FeedWidth),
			Down:       w.transposed(at+"mlp.c_proj", c.FeedWidth, c.Width),

			layer: i, heads: c.Heads, scoreScale: 1, activate: activations[c.Activation],
		}
		if c.ScaleByWidth {
			b.scoreScale /= math.Sqrt(float64(c.Width / c.Heads))
		}
		if c.ScaleByLayer {
			b.scoreScale /= float64(i + 1)
		}
		m.Blocks = append(m.Blocks, b)
		w.skip(at+"attn.bias", at+"attn.masked_bias") // the causal mask, in old files
	}
	sizes := decoderSizes{positions: c.Positions, layers: c.Layers, keyHeads: c.Heads, headWidth: c.Width / c.Heads}
	return &LM{Decoder: m, Output: output, sizes: sizes}, w.finish()
}
