package models

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/reprise/reprise/checkpoint"
	"github.com/reprise/reprise/internal/hub"
	"github.com/reprise/reprise/models/internal/setting"
	"github.com/reprise/reprise/models/tokenizer"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

// Encoder is the model of Devlin et al., "BERT: Pre-training of Deep Bidirectional
// Transformers for Language Understanding" (2018), or one of its variants, with the pooling
// of Reimers and Gurevych, "Sentence-BERT" (2019). Its weights belong to the first engine
// that uses them. In a scope that is training, it applies its configuration's dropout.
type Encoder struct {
	Tokenizer *tokenizer.Tokenizer

	Tokens, Positions, Segments *nn.Embedding // DistilBERT and MPNet have no Segments
	Norm                        *nn.LayerNorm
	Blocks                      []*EncoderBlock

	config    encoderConfig
	sentences sentenceConfig
	source    modelFolder // its files of settings, for saving
}

// LoadEncoder loads a model whose model_type is bert, distilbert, mpnet, roberta or
// xlm-roberta, from where [LoadLM] would. It pools and normalises as the model's
// sentence-transformers files say. Without those it takes the mean over the tokens, as that library does.
// A name with no owner that the hub does not know, such as all-mpnet-base-v2, is tried as one of that library's.
func LoadEncoder(ctx context.Context, model string, opts ...LoadOption) (*Encoder, error) {
	m, err := loadEncoder(ctx, model, opts)
	unknown, unasked := errors.Is(err, hub.ErrUnknown), errors.Is(err, hub.ErrNotCached)
	if strings.Contains(model, "/") || !unknown && !unasked {
		return m, err
	}
	model = "sentence-transformers/" + model
	if repo, wrong := hub.Open(model, nil); wrong != nil || unasked && !repo.Known(setting.ConfigFile) {
		return nil, err
	}
	if m, second := loadEncoder(ctx, model, opts); !errors.Is(second, hub.ErrUnknown) {
		return m, second
	}
	return nil, err
}

func loadEncoder(ctx context.Context, model string, opts []LoadOption) (*Encoder, error) {
	return load(ctx, model, opts, func(files *modelFiles) (*Encoder, error) {
		c, err := readEncoderConfig(files)
		if err != nil {
			return nil, err
		}
		if err := c.checkClasses("a model that embeds has no head, or that of a masked language model", headless...); err != nil {
			return nil, err
		}
		m := &Encoder{config: c}
		if m.Tokenizer, err = files.tokenizer(ctx); err != nil {
			return nil, err
		}
		if m.sentences, err = readSentenceConfig(ctx, files, c.maxLength(), m.Tokenizer.MaxLength()); err != nil {
			return nil, err
		}
		if err := m.keepSource(ctx, files); err != nil {
			return nil, err
		}
		l := files.newLoader(ctx, c.family.prefix)
		return m, l.run(func() error { m.makeLayers(l); return nil })
	})
}

// IsEncoder reports whether [LoadEncoder] knows a model_type.
func IsEncoder(modelType string) bool { return encoderFamilies[modelType] != nil }

// Type returns the model_type of the model's configuration, such as "bert".
func (m *Encoder) Type() string { return m.config.Type }

// MaxLength returns the most tokens of a text that are read.
func (m *Encoder) MaxLength() int { return m.sentences.MaxLength }

// Projections returns the linear layers, in order.
func (m *Encoder) Projections() []*Projection { return layersIn[Projection](m.Blocks) }

// TextBatch is tokenized texts, or pairs of texts, each padded at its end with any id of the vocabulary.
type TextBatch struct {
	IDs     *tensor.Tensor // [batch, length]
	Types   *tensor.Tensor // [batch, length]: which text of a pair each token is in; nil is all 0
	Lengths *tensor.Tensor // [batch]: how much of each row is not padding
}

// Forward maps ids [batch, length] to a vector for each token, [batch, length,
// width]. The int32 lengths [batch] say how much of each row is not padding.
func (m *Encoder) Forward(s *tensor.Scope, ids, lengths *tensor.Tensor) *tensor.Tensor {
	return m.Hidden(s, TextBatch{IDs: ids, Lengths: lengths})
}

// Hidden is [Encoder.Forward] for a batch that may have pairs of texts.
func (m *Encoder) Hidden(s *tensor.Scope, b TextBatch, opts ...ForwardOption) *tensor.Tensor {
	checkIDs(b.IDs, m.config.maxLength())
	positions := tensor.Arange(b.IDs.Dim(1))
	if m.config.family.countsFromPad {
		pad := float64(m.config.Pad)
		counted := b.IDs.NotEqual(tensor.FullLike(b.IDs, pad)).Cast(tensor.Int32)
		positions = counted.CumSum(1).Mul(counted).AddScalar(pad)
	}
	return m.encode(s, b.IDs, b.Types, positions, paddedRows{b.Lengths, b.IDs.Dim(1)}, opts...)
}

// encode runs the layers on tokens that are in any layout.
func (m *Encoder) encode(s *tensor.Scope, ids, types, positions *tensor.Tensor, in textLayout, opts ...ForwardOption) *tensor.Tensor {
	x := m.Tokens.Forward(s, ids)
	if m.Segments != nil {
		if types == nil || m.config.Segments == 1 { // RoBERTa tells a pair's texts apart by the separator alone
			types = tensor.Scalar(0)
		}
		x = x.Add(m.Segments.Forward(s, types))
	}
	x = dropout(s, m.Norm.Forward(s, x.Add(m.Positions.Forward(s, positions))), m.config.Dropout)
	var o forwardOptions
	for _, opt := range opts {
		opt(&o)
	}
	for i, b := range m.Blocks {
		if input := x; i < o.checkpoints {
			x = checkpoint.Run(s, func(s *tensor.Scope) *tensor.Tensor { return b.forward(s, input, in) }, o.checkpointOptions...)
		} else {
			x = b.forward(s, x, in)
		}
	}
	return x
}

// dropout differs from nn's in that a scope need not say whether it is training.
func dropout(s *tensor.Scope, x *tensor.Tensor, rate float64) *tensor.Tensor {
	if !s.Training() {
		return x
	}
	return nn.Dropout(s, x, rate)
}

// Pool maps the result of [Encoder.Forward] to an embedding for each row.
func (m *Encoder) Pool(tokens, lengths *tensor.Tensor) *tensor.Tensor {
	return m.sentences.pool(tokens, lengths)
}

// A textLayout says which of a batch's tokens belong to which text.
type textLayout interface {
	// attend is attention within each text. Its operands and its result have the shape of a block's input.
	attend(q, k, v *tensor.Tensor, heads int, opts ...nn.AttentionOption) *tensor.Tensor

	// distances returns each key's position less each query's, as attend lays its scores out: [rows or 1, queries, keys].
	distances() *tensor.Tensor
}

// paddedRows is the layout with a text in each row.
type paddedRows struct {
	lengths *tensor.Tensor
	length  int
}

func (p paddedRows) attend(q, k, v *tensor.Tensor, heads int, opts ...nn.AttentionOption) *tensor.Tensor {
	return joinHeads(nn.Attention(splitHeads(q, heads), splitHeads(k, heads), splitHeads(v, heads), append(opts, nn.KeyLength(p.lengths))...))
}

func (p paddedRows) distances() *tensor.Tensor {
	return tensor.Arange(p.length).Sub(tensor.Arange(p.length).Reshape(1, p.length, 1))
}

// EncoderBlock is one layer of an [Encoder].
type EncoderBlock struct {
	Q, K, V, Out *Projection
	AttendNorm   *nn.LayerNorm
	Up, Down     *Projection
	FeedNorm     *nn.LayerNorm

	// RelativeBias, which only MPNet has, is added to attention's scores: [buckets of distance, heads].
	// All blocks share one.
	RelativeBias *nn.Embedding

	config encoderConfig
}

// Forward maps x [batch, length, width] to the same.
func (b *EncoderBlock) Forward(s *tensor.Scope, x, lengths *tensor.Tensor) *tensor.Tensor {
	return b.forward(s, x, paddedRows{lengths, x.Dim(1)})
}

func (b *EncoderBlock) forward(s *tensor.Scope, x *tensor.Tensor, in textLayout) *tensor.Tensor {
	c := &b.config
	var opts []nn.AttentionOption
	if s.Training() {
		opts = append(opts, nn.AttentionDropout(s, c.AttentionDropout))
	}
	if b.RelativeBias != nil {
		opts = append(opts, nn.ScoreBias(mpnetBuckets.bias(s, b.RelativeBias, in.distances())))
	}
	h := b.Out.Forward(s, in.attend(b.Q.Forward(s, x), b.K.Forward(s, x), b.V.Forward(s, x), c.Heads, opts...))
	if !c.family.keepsAttended {
		h = dropout(s, h, c.Dropout)
	}
	x = b.AttendNorm.Forward(s, x.Add(h))

	h = b.Down.Forward(s, setting.Activations[c.Activation](b.Up.Forward(s, x)))
	return b.FeedNorm.Forward(s, x.Add(dropout(s, h, c.Dropout)))
}

var mpnetBuckets = relativeBuckets{count: 32, maxDistance: 128}

func (m *Encoder) makeLayers(l *Loader) {
	c, f := m.config, m.config.family
	m.Tokens = l.Embedding(tokensName, c.Vocabulary, c.Width)
	m.Positions = l.Embedding(positionsName, c.Positions, c.Width)
	if f.segments {
		m.Segments = l.Embedding(segmentsName, c.Segments, c.Width)
	}
	m.Norm = l.LayerNorm(normName, c.Width, c.Epsilon)
	var relative *nn.Embedding
	if f.relativeBias != "" {
		relative = l.Embedding(f.relativeBias, mpnetBuckets.count, c.Heads)
	}
	for i := range c.Layers {
		at, names := fmt.Sprintf("%s.%d.", f.block.list, i), f.block
		m.Blocks = append(m.Blocks, &EncoderBlock{
			Q:          l.Linear(at+names.q, c.Width, c.Width, true),
			K:          l.Linear(at+names.k, c.Width, c.Width, true),
			V:          l.Linear(at+names.v, c.Width, c.Width, true),
			Out:        l.Linear(at+names.out, c.Width, c.Width, true),
			AttendNorm: l.LayerNorm(at+names.attendNorm, c.Width, c.Epsilon),
			Up:         l.Linear(at+names.up, c.Width, c.FeedWidth, true),
			Down:       l.Linear(at+names.down, c.FeedWidth, c.Width, true),
			FeedNorm:   l.LayerNorm(at+names.feedNorm, c.Width, c.Epsilon),

			RelativeBias: relative, config: c,
		})
	}
	l.Skip("embeddings.position_ids", "embeddings.token_type_ids") // constants, in old files
	l.Skip("pooler")
	l.Skip(f.pretraining...)
}
