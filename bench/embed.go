package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/tensor"
)

const miniLM = "sentence-transformers/all-MiniLM-L6-v2"

var embedWorkload = workload{name: "embed", unit: "texts", variants: []variant{
	{name: "uniform", rivals: inPyTorch, task: embedTask{
		Model: miniLM, Texts: 32, Tokens: 128,
		Words: strings.Fields("the of a river city music green runs under seven stone letter window cold before market"),
	}},
	{name: "text", rivals: []rival{onnxRuntime.in("batch1", "batch4", "batch8", "batch16")}, task: proseTask{128}},
	{name: "query", rivals: []rival{onnxRuntime.in("batch1")}, task: proseTask{}},
}}

// embedTask is embedding texts, from the strings to the vectors.
type embedTask struct {
	Model  string   `json:"model"`
	Texts  int      `json:"texts"`
	Tokens int      `json:"tokens"` // in each, with the two that the model puts around it
	Words  []string `json:"words"`  // that the texts are made of; each is one token
}

func (t embedTask) amount() float64 { return float64(t.Texts) }

func (t embedTask) start(ctx context.Context, eng *engine.Engine) (job, error) {
	model, err := loadEncoder(ctx, t.Model)
	if err != nil {
		return job{}, err
	}
	choices, err := tensor.Values[int](classes(dataStream, len(t.Words), t.Texts, t.Tokens-2))
	if err != nil {
		return job{}, err
	}
	var texts []string
	for row := range slices.Chunk(choices, t.Tokens-2) {
		var words []string
		for _, i := range row {
			words = append(words, t.Words[i])
		}
		texts = append(texts, strings.Join(words, " "))
	}
	return embedding(eng, model, texts), nil
}

func embedding(eng *engine.Engine, model *models.Encoder, texts []string) job {
	embedder := models.NewEmbedder(eng, model)
	call := func(ctx context.Context) (*tensor.Tensor, error) {
		embeddings, err := embedder.Embed(ctx, texts)
		var all []float32
		for _, e := range embeddings {
			all = append(all, e.Vector...)
		}
		return tensor.From(all), err
	}
	return job{call: call, plans: embedder.Plans}
}

func loadEncoder(ctx context.Context, name string) (*models.Encoder, error) {
	model, err := models.LoadEncoder(ctx, name)
	if err != nil {
		return nil, fmt.Errorf("%w (bench sets HF_HUB_OFFLINE unless it is given --download)", err)
	}
	return model, nil
}
