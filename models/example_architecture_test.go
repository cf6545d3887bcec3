package models_test

import (
	"context"
	"fmt"
	"log"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

// oneHead is a decoder with one layer, which is one head of attention.
type oneHead struct {
	Tokens *nn.Embedding
	Rotary *nn.Rotary
	QKV    *models.Projection

	width int
}

func (m *oneHead) Sizes() models.DecoderSizes {
	return models.DecoderSizes{MaxLength: 64, Layers: 1, KeyHeads: 1, HeadWidth: m.width}
}

func (m *oneHead) Forward(s *tensor.Scope, ids *tensor.Tensor, p *models.Pass) *tensor.Tensor {
	return p.Block(s, m.Tokens.Forward(s, ids), func(s *tensor.Scope, x *tensor.Tensor, p *models.Pass) *tensor.Tensor {
		qkv := m.QKV.Forward(s, x).Unsqueeze(1).Chunk(3, 3)
		q, k := m.Rotary.Forward(s, qkv[0], p.Positions()), m.Rotary.Forward(s, qkv[1], p.Positions())
		return x.Add(p.Attend(s, q, k, qkv[2]).Squeeze(1))
	})
}

func loadOneHead(l *models.Loader) (*models.LM, error) {
	var c struct {
		Vocabulary int `json:"vocab_size"`
		Width      int `json:"hidden_size"`
	}
	if err := l.Config(&c); err != nil {
		return nil, err
	}
	m := &oneHead{Rotary: l.Rotary(c.Width, 64), QKV: l.Linear("qkv", c.Width, 3*c.Width, false), width: c.Width}
	lm := &models.LM{Decoder: m}
	m.Tokens, lm.Output = l.Vocabulary("embed_tokens", c.Vocabulary, c.Width, false)
	return lm, nil
}

func init() { models.Register("one_head", models.Architecture{Load: loadOneHead, Prefix: "model."}) }

func ExampleRegister() {
	ctx := context.Background()
	eng, err := engine.Open()
	if err != nil {
		log.Fatal(err)
	}
	// Its config.json has "model_type": "one_head". Its weights count from a to d, in a circle.
	model, err := models.LoadLM(ctx, "testdata/one_head")
	if err != nil {
		log.Fatal(err)
	}
	for token, err := range models.NewGenerator(eng, model).Generate(ctx, "a", models.GenerateOptions{MaxTokens: 5}) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Print(token.Text)
	}
	eng.Close()
	// Output: bcdab
}
