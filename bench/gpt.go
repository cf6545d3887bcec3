package main

import (
	"context"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/gpt"
	"github.com/reprise/reprise/tensor"
)

var gptWorkload = workload{name: "gpt", unit: "tokens", variants: []variant{
	{task: smallGPT, twin: true},
	{name: "large", task: gptTask{8, gpt.Config{Tokens: 50257, Length: 512, Width: 768, Layers: 12, Heads: 12}}, runsOn: onGPU},
}}

var smallGPT = gptTask{16, gpt.Config{Tokens: 256, Length: 64, Width: 128, Layers: 4, Heads: 4}}

// gptTask is a training step of a language model.
type gptTask struct {
	Batch int `json:"batch"`
	gpt.Config
}

func (t gptTask) amount() float64 { return float64(t.Batch * t.Length) }

func (t gptTask) start(_ context.Context, eng *engine.Engine) (job, error) {
	var data []*tensor.Tensor
	for i := range batches {
		data = append(data, classes(dataStream+i, t.Tokens, t.Batch, t.Length+1))
	}
	model := gpt.New(anyRand(), t.Config)
	step, err := trainingStep(eng, model, model.Loss)
	return cycle(step, data...), err
}
