// Package seq2seq has what encoder-decoder transformers share: stacks of pre-norm
// blocks, and the KV cache through which a decoder writes one text.
//
// A model compiles two functions. One runs [Stack.Encode] on the source, and gives the
// result to the decoder's [Stack.Remember]. The other takes a [Step] through [Stack.Decode].
// Embeddings, positions and the output layer are the model's own.
package seq2seq

import (
	"slices"

	"github.com/reprise/reprise/models/internal/setting"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

// Layer is a norm or a linear layer.
type Layer interface {
	Forward(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor
}

// Stack is an encoder or a decoder, without its embeddings.
type Stack struct {
	Blocks []*Block
	Norm   Layer // after the last block
}

// Block adds the result of each of its parts to that part's input.
type Block struct {
	Self  *Attention
	Cross *Attention // nil in an encoder
	Feed  *FeedForward
}

// Attention is multi-head attention. Its norm applies to its input, but not to an encoder's result.
type Attention struct {
	Norm, Query, Key, Value, Out Layer

	Heads, HeadWidth int
	Scale            float64 // of the scores
}

// FeedForward is Down(Activate(Up(x))) of the normalised x, or with a gate Down(Activate(Gate(x)) · Up(x)).
type FeedForward struct {
	Norm, Gate, Up, Down Layer // Gate may be nil

	Activate setting.Activation
}

// Encode maps an embedded source [1, length, width] to the same shape. The options go to
// each block's attention: a key length if the source is padded, or a position bias.
func (st *Stack) Encode(s *tensor.Scope, x *tensor.Tensor, opts ...nn.AttentionOption) *tensor.Tensor {
	for _, b := range st.Blocks {
		h := b.Self.Norm.Forward(s, x)
		k, v := b.Self.keysAndValues(s, h)
		x = x.Add(b.Self.attend(s, h, k, v, opts...))
		x = x.Add(b.Feed.forward(s, x))
	}
	return st.Norm.Forward(s, x)
}

// Remember computes a decoder's cross-attention keys and values from the encoder's
// result, once for all the steps that follow, and stores them in a [Cache.Source].
func (st *Stack) Remember(s *tensor.Scope, encoded *tensor.Tensor, source []KV) {
	for i, b := range st.Blocks {
		k, v := b.Cross.keysAndValues(s, encoded)
		source[i].write(s, tensor.Scalar(int32(0)), k, v)
	}
}

// Decode maps a step's embedded tokens [1, length, width] to the same shape, and adds
// their keys and values to the KV cache. The options go to each block's self-attention.
func (st *Stack) Decode(s *tensor.Scope, x *tensor.Tensor, step Step, opts ...nn.AttentionOption) *tensor.Tensor {
	causal := slices.Concat(opts, []nn.AttentionOption{
		nn.Causal(), nn.QueryOffset(step.Start), nn.KeyLength(step.Start.AddScalar(float64(x.Dim(1)))),
	})
	for i, b := range st.Blocks {
		h := b.Self.Norm.Forward(s, x)
		k, v := b.Self.keysAndValues(s, h)
		k, v = step.Text[i].write(s, step.Start, k, v)
		x = x.Add(b.Self.attend(s, h, k, v, causal...))

		source := step.Source[i]
		x = x.Add(b.Cross.attend(s, b.Cross.Norm.Forward(s, x), source.Keys.Get(s), source.Values.Get(s), nn.KeyLength(step.SourceLength)))
		x = x.Add(b.Feed.forward(s, x))
	}
	return st.Norm.Forward(s, x)
}

func (a *Attention) keysAndValues(s *tensor.Scope, x *tensor.Tensor) (k, v *tensor.Tensor) {
	return a.splitHeads(a.Key.Forward(s, x)), a.splitHeads(a.Value.Forward(s, x))
}

func (a *Attention) attend(s *tensor.Scope, x, k, v *tensor.Tensor, opts ...nn.AttentionOption) *tensor.Tensor {
	attended := nn.Attention(a.splitHeads(a.Query.Forward(s, x)), k, v, append(slices.Clip(opts), nn.ScoreScale(a.Scale))...)
	return a.Out.Forward(s, attended.Transpose(1, 2).Flatten(2))
}

func (a *Attention) splitHeads(x *tensor.Tensor) *tensor.Tensor {
	return x.Reshape(x.Dim(0), x.Dim(1), a.Heads, a.HeadWidth).Transpose(1, 2)
}

func (f *FeedForward) forward(s *tensor.Scope, x *tensor.Tensor) *tensor.Tensor {
	x = f.Norm.Forward(s, x)
	if f.Gate == nil {
		return f.Down.Forward(s, f.Activate(f.Up.Forward(s, x)))
	}
	return f.Down.Forward(s, f.Activate(f.Gate.Forward(s, x)).Mul(f.Up.Forward(s, x)))
}
