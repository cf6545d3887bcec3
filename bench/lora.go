package main

import (
	"context"
	"maps"
	"slices"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/models/lora"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

var loraWorkload = workload{name: "lora", unit: "tokens", variants: []variant{
	{name: "plain", task: loraTask{Batch: 4, Length: 128, Rank: 8}, rivals: inPyTorch, targets: map[string]float64{"eager": 1}},
	{name: "checkpointed", task: loraTask{Batch: 4, Length: 128, Rank: 8, Checkpointed: true}, baseline: "plain", rivals: []rival{pytorch.in("eager")}},
}}

// loraTask is a step of fine-tuning, with an adapter on every linear layer but the output.
type loraTask struct {
	Model        string `json:"model"`
	Batch        int    `json:"batch"`
	Length       int    `json:"length"`
	Rank         int    `json:"rank"`
	Checkpointed bool   `json:"checkpointed"`
}

func (t loraTask) amount() float64 { return float64(t.Batch * t.Length) }

func (t loraTask) withModel(model string) task {
	t.Model = model
	return t
}

func (t loraTask) start(ctx context.Context, eng *engine.Engine) (job, error) {
	model, err := models.LoadLM(ctx, t.Model)
	if err != nil {
		return job{}, err
	}
	adapter, err := lora.New(model, anyRand(), lora.Config{Rank: t.Rank})
	if err != nil {
		return job{}, err
	}
	// Each B stays at zero, as in real use.
	for stream, name := range slices.Sorted(maps.Keys(adapter.Layers)) {
		a := adapter.Layers[name].A
		if err := a.Store(parameter(name, stream, a.Shape()...)); err != nil {
			return job{}, err
		}
	}
	var opts []models.ForwardOption
	if t.Checkpointed {
		opts = append(opts, models.Checkpointed())
	}
	step := optimizing(eng, adapter, func(s *tensor.Scope, text *tensor.Tensor) *tensor.Tensor {
		return nn.ChunkedCrossEntropy(s, model.Output, model.Hidden(s, text.Slice(1, 0, t.Length), opts...), text.Slice(1, 1, t.Length+1))
	})
	_, vocabulary := model.Output.Features()
	return cycle(step, texts(vocabulary, t.Batch, t.Length)...), nil
}
