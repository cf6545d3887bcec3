package models

import (
	"fmt"
	"math"
	"slices"

	"github.com/reprise/reprise/models/internal/sampling"
	"github.com/reprise/reprise/models/internal/seq2seq"
	"github.com/reprise/reprise/models/internal/setting"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

// t5 is the layers of T5, of T5 1.1 or of Flan-T5.
type t5 struct {
	Encoder, Decoder t5Stack
	Output           *Projection

	outputScale float64 // of the output layer's input
}

// t5Stack is an encoder or a decoder. Its blocks share one bias, which is all that they know of positions.
type t5Stack struct {
	Tokens, Bias *nn.Embedding
	Stack        *seq2seq.Stack

	buckets relativeBuckets
}

// encodeInput is a source, and the part of a KV cache that takes it.
type encodeInput struct {
	IDs    *tensor.Tensor // [1, length], padded
	Length *tensor.Tensor // without the padding
	Into   []seq2seq.KV
}

func (m *t5) encode(s *tensor.Scope, in encodeInput) (_ struct{}) {
	e, n := m.Encoder, in.IDs.Dim(1)
	// Each query's bias is a window on one row of distances, so that memory is linear in the length.
	row := e.buckets.bias(s, e.Bias, tensor.Arange(2*n-1).AddScalar(float64(1-n)).Reshape(1, 1, -1))
	bias := row.Squeeze(2).Unfold(2, n, 1).Flip(2)
	m.Decoder.Stack.Remember(s, e.Stack.Encode(s, e.Tokens.Forward(s, in.IDs), nn.KeyLength(in.Length), nn.ScoreBias(bias)), in.Into)
	return
}

// decodeInput is one token of a text.
type decodeInput struct {
	Step     seq2seq.Step
	Sampling sampling.Input
}

func (m *t5) decode(s *tensor.Scope, in decodeInput) sampling.Output {
	d := m.Decoder
	bias := d.buckets.bias(s, d.Bias, in.Step.KeyPositions().Sub(in.Step.Start).Reshape(1, 1, -1))
	hidden := d.Stack.Decode(s, d.Tokens.Forward(s, in.Step.IDs), in.Step, nn.ScoreBias(bias))
	return in.Sampling.Shortlists(m.Output.Forward(s, hidden.Scale(m.outputScale)).Reshape(1, -1))
}

func (m *t5) matrices() matrices {
	return matrices{
		tokens: []*nn.Embedding{m.Encoder.Tokens, m.Decoder.Tokens},
		output: []*Projection{m.Output},
		layers: slices.Concat(layersIn[Projection](m.Encoder.Stack), layersIn[Projection](m.Decoder.Stack)),
	}
}

func newT5(l *Loader, c *t5Config) *t5 {
	// The embedding has three names, of which a file has at least one.
	const encoderTokens, decoderTokens = "encoder.embed_tokens", "decoder.embed_tokens"
	names := []string{"shared", encoderTokens, decoderTokens}
	shared := names[max(slices.IndexFunc(names, func(name string) bool { return l.Has(name + ".weight") }), 0)]
	// transformers 5 ties whatever the configuration says, unless the file has a different weight for each.
	tokens, output := l.Vocabulary(shared, c.Vocabulary, c.Width, true)
	tokensOf := func(name string) *nn.Embedding {
		if name != shared && l.Has(name+".weight") && !l.weights().Identical(shared+".weight", name+".weight") {
			return l.Embedding(name, c.Vocabulary, c.Width)
		}
		l.Skip(name)
		return tokens
	}
	l.Skip("decoder.block.0.layer.1.EncDecAttention.relative_attention_bias") // the first T5s have it, and do not use it

	m := &t5{Encoder: c.stack(l, "encoder", c.Layers), Decoder: c.stack(l, "decoder", *c.DecoderLayers), Output: output, outputScale: 1}
	m.Encoder.Tokens, m.Decoder.Tokens = tokensOf(encoderTokens), tokensOf(decoderTokens)
	if *c.ScaleOutput {
		m.outputScale = 1 / math.Sqrt(float64(c.Width))
	}
	return m
}

func (c *t5Config) stack(l *Loader, name string, layers int) t5Stack {
	decoder, stack := name == "decoder", new(seq2seq.Stack)
	for i := range layers {
		part := func(n int) string { return fmt.Sprintf("%s.block.%d.layer.%d.", name, i, n) }
		b := &seq2seq.Block{Self: c.attention(l, part(0), "SelfAttention.")}
		if decoder {
			b.Cross, b.Feed = c.attention(l, part(1), "EncDecAttention."), c.feedForward(l, part(2))
		} else {
			b.Feed = c.feedForward(l, part(1))
		}
		stack.Blocks = append(stack.Blocks, b)
	}
	stack.Norm = l.RMSNorm(name+".final_layer_norm", c.Width, c.Epsilon)
	return t5Stack{
		Bias:  l.Embedding(name+".block.0.layer.0.SelfAttention.relative_attention_bias", c.Buckets, c.Heads),
		Stack: stack, buckets: relativeBuckets{c.Buckets, c.MaxDistance, decoder},
	}
}

func (c *t5Config) attention(l *Loader, at, kind string) *seq2seq.Attention {
	inner := c.Heads * c.HeadWidth
	return &seq2seq.Attention{
		Norm:  l.RMSNorm(at+"layer_norm", c.Width, c.Epsilon),
		Query: l.Linear(at+kind+"q", c.Width, inner, false),
		Key:   l.Linear(at+kind+"k", c.Width, inner, false),
		Value: l.Linear(at+kind+"v", c.Width, inner, false),
		Out:   l.Linear(at+kind+"o", inner, c.Width, false),
		Heads: c.Heads, HeadWidth: c.HeadWidth, Scale: 1,
	}
}

func (c *t5Config) feedForward(l *Loader, at string) *seq2seq.FeedForward {
	f := &seq2seq.FeedForward{Norm: l.RMSNorm(at+"layer_norm", c.Width, c.Epsilon), Activate: setting.Activations[c.Activation]}
	at += "DenseReluDense."
	if *c.Gated {
		f.Gate, f.Up = l.Linear(at+"wi_0", c.Width, c.FeedWidth, false), l.Linear(at+"wi_1", c.Width, c.FeedWidth, false)
	} else {
		f.Up = l.Linear(at+"wi", c.Width, c.FeedWidth, false)
	}
	f.Down = l.Linear(at+"wo", c.FeedWidth, c.Width, false)
	return f
}
