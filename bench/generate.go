package main

import (
	"context"
	"strings"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/tensor"
)

// smolLM is stored in bfloat16. PyTorch runs it in float32.
const smolLM = "HuggingFaceTB/SmolLM2-135M-Instruct"

var prefillWorkload = workload{name: "prefill", unit: "tokens", variants: []variant{
	{name: "stored", task: prefillTask{Tokens: 256}, rivals: inPyTorch},
	{name: "8-bit", task: prefillTask{Tokens: 256, bits: 8}, baseline: "stored", tolerance: 0.1},
	{name: "8-bit-float32", task: prefillTask{Tokens: 256, bits: 8, unrounded: true}, baseline: "stored", tolerance: 0.1},
	of1B(mixtureQ4KM, prefillTask{Tokens: 512}),
	of1B(mixtureQ80, prefillTask{Tokens: 512}),
}}

// Rounded weights give other logits, so their tolerances tell only the right model from a wrong one.
var decodeWorkload = workload{name: "decode", unit: "tokens", variants: []variant{
	{name: "stored", task: stepTask{Position: 256}, rivals: inPyTorch, targets: map[string]float64{"eager": 3}},
	{name: "float32", task: stepTask{Position: 256, float32: true}, baseline: "stored"},
	{name: "8-bit", task: stepTask{Position: 256, Bits: 8}, baseline: "stored", tolerance: 0.1, rivals: inLlamaCpp},
	{name: "4-bit", task: stepTask{Position: 256, Bits: 4}, baseline: "stored", tolerance: 0.5, rivals: inLlamaCpp},
	of1B(mixtureQ4KM, stepTask{Position: 512}),
	of1B(mixtureQ80, stepTask{Position: 512}),
}}

// of1B returns the variant that runs a task on a seeded file. Each engine rounds activations in its own way.
func of1B(m *mixture, t task) variant {
	return variant{name: "1b/" + strings.ToLower(m.name), task: t, seeded: m, tolerance: 0.1, rivals: inLlamaCpp, runsOn: onHardware}
}

// A modelTask runs a language model, which must be found or made first.
type modelTask interface {
	withModel(nameOrFolder string) task
}

// prefillTask is reading a prompt into a cache, as far as the logits that follow it.
type prefillTask struct {
	Model  string `json:"model"`
	Tokens int    `json:"tokens"`

	bits      int  // of quantised weights
	unrounded bool // the activations stay in float32
}

func (t prefillTask) amount() float64 { return float64(t.Tokens) }

func (t prefillTask) withModel(model string) task {
	t.Model = model
	return t
}

func (t prefillTask) start(ctx context.Context, eng *engine.Engine) (job, error) {
	opts := []models.LoadOption{models.Quantize(t.bits)}
	if t.unrounded {
		opts = append(opts, models.Float32Activations())
	}
	return feeding(ctx, eng, t.Model, 0, t.Tokens, opts...)
}

// stepTask is one step of generation: the token at a position, after a cache of those before it.
type stepTask struct {
	Model    string `json:"model"`
	Position int    `json:"position"`
	Bits     int    `json:"bits,omitempty"` // of quantised weights

	float32 bool
}

func (stepTask) amount() float64 { return 1 }

func (t stepTask) withModel(model string) task {
	t.Model = model
	return t
}

func (t stepTask) start(ctx context.Context, eng *engine.Engine) (job, error) {
	weights := models.Quantize(t.Bits)
	if t.float32 {
		weights = models.Float32()
	}
	return feeding(ctx, eng, t.Model, t.Position, t.Position+1, weights)
}

// llamaProjections is the number of linear layers in each of a Llama's blocks.
const llamaProjections = 7

// feeding returns the job that gives a language model the tokens from start to end of a text.
func feeding(ctx context.Context, eng *engine.Engine, name string, start, end int, opts ...models.LoadOption) (job, error) {
	model, err := models.LoadLM(ctx, name, opts...)
	if err != nil {
		return job{}, err
	}
	_, vocabulary := model.Output.Features()
	ids, err := tensor.Values[int32](classes(dataStream, vocabulary, end))
	if err != nil {
		return job{}, err
	}
	generator := models.NewGenerator(eng, model)
	conversation := generator.NewConversation()
	if start > 0 {
		if _, err := conversation.Feed(ctx, ids[:start]); err != nil {
			return job{}, err
		}
	}
	call := func(ctx context.Context) (*tensor.Tensor, error) {
		conversation.Truncate(start)
		logits, err := conversation.Feed(ctx, ids[start:])
		return tensor.From(logits), err
	}
	// The plan that was last used is the one that is timed.
	plans := func() []engine.PlanInfo { all := generator.Plans(); return all[:min(len(all), 1)] }
	return job{call: call, plans: plans, layers: len(model.Projections()) / llamaProjections}, nil
}
