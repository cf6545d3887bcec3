package main

import (
	"context"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

var mlpWorkload = workload{name: "mlp", unit: "samples", variants: []variant{
	{task: mlpTask{Batch: 64, Inputs: 784, Hidden: 256, Outputs: 10}, rivals: inPyTorchGraphs},
}}

// mlpTask is a training step of a classifier with one hidden layer.
type mlpTask struct {
	Batch   int `json:"batch"`
	Inputs  int `json:"inputs"`
	Hidden  int `json:"hidden"`
	Outputs int `json:"outputs"`
}

func (t mlpTask) amount() float64 { return float64(t.Batch) }

func (t mlpTask) start(_ context.Context, eng *engine.Engine) (job, error) {
	type batch struct{ X, Y *tensor.Tensor }
	var data []batch
	for i := range batches {
		data = append(data, batch{uniform(dataStream+2*i, t.Batch, t.Inputs), classes(dataStream+2*i+1, t.Outputs, t.Batch)})
	}
	up, down := nn.NewLinear(anyRand(), t.Inputs, t.Hidden), nn.NewLinear(anyRand(), t.Hidden, t.Outputs)
	step, err := trainingStep(eng, []*nn.Linear{up, down}, func(s *tensor.Scope, b batch) *tensor.Tensor {
		return nn.CrossEntropy(down.Forward(s, up.Forward(s, b.X).ReLU()), b.Y)
	})
	return cycle(step, data...), err
}
