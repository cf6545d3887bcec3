package models

import (
	"cmp"
	"context"
	"fmt"

	"github.com/reprise/reprise/models/internal/setting"
	"github.com/reprise/reprise/models/tokenizer"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

// Encoder is the model of Devlin et al., "BERT: Pre-training of Deep Bidirectional
// Transformers for Language Understanding" (2018), with the pooling of Reimers and
// Gurevych, "Sentence-BERT" (2019). Its weights belong to the first engine that uses them.
type Encoder struct {
	Tokenizer *tokenizer.Tokenizer

	Tokens, Positions, Segments *nn.Embedding
	Norm                        *nn.LayerNorm
	Blocks                      []*EncoderBlock

	sentences sentenceConfig
}

// LoadEncoder loads a model whose model_type is bert, from where [LoadLM] would.
// It pools and normalises as the model's sentence-transformers files say. Without
// those it takes the mean over the tokens, as that library does.
func LoadEncoder(ctx context.Context, model string, opts ...LoadOption) (*Encoder, error) {
	return load(ctx, model, opts, func(files *modelFiles) (*Encoder, error) {
		c, err := readBERTConfig(files)
		if err != nil {
			return nil, err
		}
		t, err := files.tokenizer(ctx)
		if err != nil {
			return nil, err
		}
		sentences, err := readSentenceConfig(ctx, files, c.Positions, t.MaxLength())
		if err != nil {
			return nil, err
		}
		m, l := &Encoder{Tokenizer: t, sentences: sentences}, files.newLoader(ctx, "bert.")
		return m, l.run(func() error { m.makeLayers(l, c); return nil })
	})
}

// MaxLength returns the most tokens of a text that are embedded.
func (m *Encoder) MaxLength() int { return m.sentences.MaxLength }

// Forward maps ids [batch, length] to a vector for each token, [batch, length,
// width]. The int32 lengths [batch] say how much of each row is not padding.
func (m *Encoder) Forward(s *tensor.Scope, ids, lengths *tensor.Tensor) *tensor.Tensor {
	checkIDs(ids, m.Positions.Weight.Shape()[0])
	x := m.Tokens.Forward(s, ids).
		Add(m.Segments.Forward(s, tensor.Scalar(0))).
		Add(m.Positions.Forward(s, tensor.Arange(ids.Dim(1))))
	x = m.Norm.Forward(s, x)
	for _, b := range m.Blocks {
		x = b.Forward(s, x, lengths)
	}
	return x
}

// Pool maps the result of [Encoder.Forward] to an embedding for each row.
func (m *Encoder) Pool(tokens, lengths *tensor.Tensor) *tensor.Tensor {
	return m.sentences.pool(tokens, lengths)
}

// EncoderBlock is one layer of an [Encoder].
type EncoderBlock struct {
	Q, K, V, Out *Projection
	AttendNorm   *nn.LayerNorm
	Up, Down     *Projection
	FeedNorm     *nn.LayerNorm

	heads    int
	activate setting.Activation
}

// Forward maps x [batch, length, width] to the same.
func (b *EncoderBlock) Forward(s *tensor.Scope, x, lengths *tensor.Tensor) *tensor.Tensor {
	q := splitHeads(b.Q.Forward(s, x), b.heads)
	k := splitHeads(b.K.Forward(s, x), b.heads)
	v := splitHeads(b.V.Forward(s, x), b.heads)
	attended := nn.Attention(q, k, v, nn.KeyLength(lengths))
	x = b.AttendNorm.Forward(s, x.Add(b.Out.Forward(s, joinHeads(attended))))

	h := b.activate(b.Up.Forward(s, x))
	return b.FeedNorm.Forward(s, x.Add(b.Down.Forward(s, h)))
}

type bertConfig struct {
	Vocabulary int     `json:"vocab_size"`
	Positions  int     `json:"max_position_embeddings"`
	Segments   int     `json:"type_vocab_size"`
	Width      int     `json:"hidden_size"`
	FeedWidth  int     `json:"intermediate_size"`
	Layers     int     `json:"num_hidden_layers"`
	Heads      int     `json:"num_attention_heads"`
	Activation string  `json:"hidden_act"`
	Epsilon    float64 `json:"layer_norm_eps"`
}

func readBERTConfig(files *modelFiles) (bertConfig, error) {
	c := bertConfig{ // transformers' defaults
		Vocabulary: 30522, Positions: 512, Segments: 2, Width: 768, FeedWidth: 3072, Layers: 12, Heads: 12,
		Activation: "gelu", Epsilon: 1e-12,
	}
	if files.config.Type != "bert" {
		return c, setting.Refuse(setting.ConfigFile, "model_type", files.config.Type, "a model that embeds must be bert")
	}
	if err := files.config.decode(&c); err != nil {
		return c, err
	}
	return c, cmp.Or(
		files.config.checkClasses("BertModel", "BertForMaskedLM", "BertForPreTraining"),
		files.config.checkFixed(fixedLayerSettings),
		files.config.checkFixed(setting.Fixed{"is_decoder": false, "is_causal": false, "is_encoder_decoder": false}),
		setting.CheckActivation("hidden_act", c.Activation),
		setting.CheckSize("vocab_size", c.Vocabulary, setting.MaxVocabulary),
		setting.CheckSize("max_position_embeddings", c.Positions, setting.MaxPositions),
		setting.CheckSize("type_vocab_size", c.Segments, setting.MaxVocabulary),
		setting.CheckSize("hidden_size", c.Width, setting.MaxWidth),
		setting.CheckSize("intermediate_size", c.FeedWidth, setting.MaxWidth),
		setting.CheckSize("num_hidden_layers", c.Layers, setting.MaxLayers),
		setting.CheckDivides("num_attention_heads", c.Heads, "hidden_size", c.Width),
		setting.CheckPositive("layer_norm_eps", c.Epsilon),
	)
}

func (m *Encoder) makeLayers(l *Loader, c bertConfig) {
	m.Tokens = l.Embedding("embeddings.word_embeddings", c.Vocabulary, c.Width)
	m.Positions = l.Embedding("embeddings.position_embeddings", c.Positions, c.Width)
	m.Segments = l.Embedding("embeddings.token_type_embeddings", c.Segments, c.Width)
	m.Norm = l.LayerNorm("embeddings.LayerNorm", c.Width, c.Epsilon)
	for i := range c.Layers {
		at := fmt.Sprintf("encoder.layer.%d.", i)
		m.Blocks = append(m.Blocks, &EncoderBlock{
			Q:          l.Linear(at+"attention.self.query", c.Width, c.Width, true),
			K:          l.Linear(at+"attention.self.key", c.Width, c.Width, true),
			V:          l.Linear(at+"attention.self.value", c.Width, c.Width, true),
			Out:        l.Linear(at+"attention.output.dense", c.Width, c.Width, true),
			AttendNorm: l.LayerNorm(at+"attention.output.LayerNorm", c.Width, c.Epsilon),
			Up:         l.Linear(at+"intermediate.dense", c.Width, c.FeedWidth, true),
			Down:       l.Linear(at+"output.dense", c.FeedWidth, c.Width, true),
			FeedNorm:   l.LayerNorm(at+"output.LayerNorm", c.Width, c.Epsilon),

			heads: c.Heads, activate: setting.Activations[c.Activation],
		})
	}
	l.Skip("embeddings.position_ids") // 0, 1, 2, ..., in old files
	l.Skip("pooler", "cls")           // the heads of pre-training
}
