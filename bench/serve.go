package main

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/tensor"
)

// The tolerance is as for decode with rounded weights.
var serveWorkload = workload{name: "serve", unit: "tokens", variants: []variant{
	{name: "1-user", task: serveTask{Users: 1, Tokens: 128}, tolerance: 0.1, rivals: inLlamaCpp},
	{name: "8-users", task: serveTask{Users: 8, Tokens: 128}, baseline: "1-user", tolerance: 0.1, rivals: inLlamaCpp},
}}

// serveTask is some goroutines that each generate from a prompt of their own, with 8-bit weights.
type serveTask struct {
	Model  string `json:"model"`
	Users  int    `json:"users"`
	Tokens int    `json:"tokens"` // for each
}

// servedPrompt is shorter than a page of the KV cache, so no call finds it there.
const servedPrompt = 16

func (t serveTask) amount() float64 { return float64(t.Users * t.Tokens) }

func (t serveTask) withModel(model string) task {
	t.Model = model
	return t
}

// The result is the logits after the first user's prompt. Later ones may differ, after a near tie.
func (t serveTask) start(ctx context.Context, eng *engine.Engine) (job, error) {
	model, err := models.LoadLM(ctx, t.Model, models.Quantize(8))
	if err != nil {
		return job{}, err
	}
	_, vocabulary := model.Output.Features()
	ids, err := tensor.Values[int32](classes(dataStream, vocabulary, t.Users*servedPrompt))
	if err != nil {
		return job{}, err
	}
	generator, prompts := models.NewGenerator(eng, model), slices.Collect(slices.Chunk(ids, servedPrompt))
	call := func(ctx context.Context) (*tensor.Tensor, error) {
		var group sync.WaitGroup
		logits, errs := make([][]float32, t.Users), make([]error, t.Users)
		for user, prompt := range prompts {
			group.Go(func() { logits[user], errs[user] = t.serve(ctx, generator.NewConversation(), prompt) })
		}
		group.Wait()
		return tensor.From(logits[0]), errors.Join(errs...)
	}
	return job{call: call, plans: generator.Plans}, nil
}

// serve generates one user's tokens, and returns the logits from which the first was chosen.
func (t serveTask) serve(ctx context.Context, c *models.Conversation, prompt []int32) (first []float32, err error) {
	defer c.Release()
	keep := func(_ []int32, logits []float32) error { first = slices.Clone(logits); return nil }
	for _, o := range []models.GenerateOptions{{MaxTokens: 1, EditLogits: keep}, {MaxTokens: t.Tokens - 1}} {
		o.Stop = []int32{}
		for _, err := range c.Generate(ctx, prompt, o) {
			if err != nil {
				return nil, err
			}
		}
		prompt = nil
	}
	return first, nil
}
