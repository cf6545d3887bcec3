package models_test

import (
	"context"
	"fmt"
	"log"

	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/nn"
)

// bigram predicts a token from the one before it.
type bigram struct {
	Tokens *nn.Embedding
	Output *models.Projection
}

func buildBigram(l *models.Loader) (*bigram, error) {
	var c struct {
		Vocabulary int `json:"vocab_size"`
		Width      int `json:"hidden_size"`
	}
	if err := l.Config(&c); err != nil {
		return nil, err
	}
	l.Skip("model.qkv")
	return &bigram{
		Tokens: l.Embedding("model.embed_tokens", c.Vocabulary, c.Width),
		Output: l.Linear("lm_head", c.Width, c.Vocabulary, l.Has("lm_head.bias")),
	}, nil
}

func ExampleLoad() {
	model, err := models.Load(context.Background(), "testdata/one_head", buildBigram, models.Trainable())
	if err != nil {
		log.Fatal(err)
	}
	for name, v := range nn.Variables(model) {
		fmt.Println(name, v.Shape(), v.Trainable())
	}
	// Output:
	// Tokens.Weight [4 4] true
	// Output.Weight [4 4] true
}
