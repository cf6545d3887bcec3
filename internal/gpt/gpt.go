// Package gpt is the small language model that the benchmark times and that
// "reprise train" trains: a pre-norm transformer with learnt positions.
package gpt

import (
	"math/rand/v2"

	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

// Config is the sizes of a model.
type Config struct {
	Tokens int `json:"tokens"` // in the vocabulary
	Length int `json:"length"` // the most tokens that it sees at once
	Width  int `json:"width"`
	Layers int `json:"layers"`
	Heads  int `json:"heads"`
}

// Model predicts each token from those before it.
type Model struct {
	Tokens, Positions *nn.Embedding
	Blocks            []*Block
	Norm              *nn.LayerNorm
	Head              *nn.Linear
}

// New returns a model with random weights.
func New(rng *rand.Rand, c Config) *Model {
	m := &Model{
		Tokens:    newEmbedding(rng, c.Tokens, c.Width),
		Positions: newEmbedding(rng, c.Length, c.Width),
		Norm:      nn.NewLayerNorm(c.Width),
		Head:      nn.NewLinear(rng, c.Width, c.Tokens),
	}
	for range c.Layers {
		m.Blocks = append(m.Blocks, &Block{
			AttendNorm: nn.NewLayerNorm(c.Width),
			Attend:     nn.NewSelfAttention(rng, c.Width, c.Heads),
			FeedNorm:   nn.NewLayerNorm(c.Width),
			Feed:       NewFeedForward(rng, c.Width),
		})
	}
	return m
}

// newEmbedding returns a table of small numbers, which a short training can
// reshape; those of nn.NewEmbedding are some twenty times as large.
func newEmbedding(rng *rand.Rand, ids, width int) *nn.Embedding {
	return &nn.Embedding{Weight: nn.NewLinear(rng, width, ids).Weight}
}

// Forward returns the logits of the token after each of ids, which are [batch, length].
func (m *Model) Forward(s *tensor.Scope, ids *tensor.Tensor) *tensor.Tensor {
	return m.Head.Forward(s, m.hidden(s, ids))
}

func (m *Model) hidden(s *tensor.Scope, ids *tensor.Tensor) *tensor.Tensor {
	x := m.Tokens.Forward(s, ids).Add(m.Positions.Weight.Get(s).Slice(0, 0, ids.Dim(1)))
	for _, b := range m.Blocks {
		x = b.Forward(s, x)
	}
	return m.Norm.Forward(s, x)
}

// Loss returns the mean cross-entropy of all but the first token in each row of text.
func (m *Model) Loss(s *tensor.Scope, text *tensor.Tensor) *tensor.Tensor {
	n := text.Dim(1)
	return nn.ChunkedCrossEntropy(s, m.Head, m.hidden(s, text.Slice(1, 0, n-1)), text.Slice(1, 1, n))
}

// Block is one layer of a model.
type Block struct {
	AttendNorm *nn.LayerNorm
	Attend     *nn.SelfAttention
	FeedNorm   *nn.LayerNorm
	Feed       *FeedForward
}

// Forward maps [batch, length, width] to the same.
func (b *Block) Forward(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
	x = x.Add(b.Attend.Forward(s, b.AttendNorm.Forward(s, x), nn.Causal()))
	return x.Add(b.Feed.Forward(s, b.FeedNorm.Forward(s, x)))
}

// FeedForward is a hidden layer of four times the width.
type FeedForward struct{ Up, Down *nn.Linear }

// NewFeedForward returns a layer with random weights.
func NewFeedForward(rng *rand.Rand, width int) *FeedForward {
	return &FeedForward{nn.NewLinear(rng, width, 4*width), nn.NewLinear(rng, 4*width, width)}
}

// Forward maps [..., width] to the same.
func (f *FeedForward) Forward(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
	return f.Down.Forward(s, f.Up.Forward(s, x).GELUTanh())
}
