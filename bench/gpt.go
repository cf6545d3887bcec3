package main

import (
	"context"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/gpt"
	"github.com/reprise/reprise/tensor"
)

var gptWorkload = workload{name: "gpt", unit: "tokens", variants: []variant{
	{name: "float32", task: smallGPT, rivals: inPyTorchGraphs, targets: map[string]float64{"eager": 2, "graph": 1}},
	{name: "mixed", task: smallGPT.mixed(), tolerance: halfTolerance, rivals: inPyTorch},
	{name: "large", task: largeGPT, rivals: inPyTorch, runsOn: onGPU, tooLargeForCPU: true, targets: map[string]float64{"eager": 0.8}},
	{
		name: "large-mixed", task: largeGPT.mixed(), tolerance: halfTolerance,
		rivals: inPyTorch, runsOn: onGPU, tooLargeForCPU: true, targets: map[string]float64{"eager": 0.5},
	},
}}

var (
	smallGPT = gptTask{Batch: 16, Config: gpt.Config{Tokens: 256, Length: 64, Width: 128, Layers: 4, Heads: 4}}
	largeGPT = gptTask{Batch: 8, Config: gpt.Config{Tokens: 50257, Length: 512, Width: 768, Layers: 12, Heads: 12}}
)

// gptTask is a training step of a language model.
type gptTask struct {
	Batch int `json:"batch"`
	gpt.Config
	Mixed bool `json:"mixed,omitempty"` // precision
}

func (t gptTask) mixed() gptTask {
	t.Mixed = true
	return t
}

func (t gptTask) amount() float64 { return float64(t.Batch * t.Length) }

func (t gptTask) start(_ context.Context, eng *engine.Engine) (job, error) {
	model := gpt.New(anyRand(), t.Config)
	var opts []engine.FuncOption
	if t.Mixed {
		opts = append(opts, engine.MixedPrecision())
	}
	step, err := trainingStep(eng, model, model.Loss, opts...)
	return cycle(step, texts(t.Tokens, t.Batch, t.Length)...), err
}

// texts returns the batches of a language model, with one more token for the last label.
// A rank gets its share of the rows.
func texts(vocabulary, batch, length int) (data []*tensor.Tensor) {
	for i := range batches {
		text := classes(dataStream+i, vocabulary, batch, length+1)
		if rows := batch / world.Size(); rows < batch {
			text = text.Slice(0, world.Rank()*rows, (world.Rank()+1)*rows).Detach()
		}
		data = append(data, text)
	}
	return data
}
