package main

import (
	"context"
	"fmt"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/models/vision"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/nn/optim"
	"github.com/reprise/reprise/tensor"
)

const resNet50 = "microsoft/resnet-50"

var resNetWorkload = workload{name: "resnet", unit: "images", variants: []variant{
	{name: "infer", task: resNetTask{Model: resNet50, Batch: 1, Size: 224}, rivals: inONNXRuntime},
	{
		name: "train", task: resNetTask{Model: resNet50, Batch: 4, Size: 224, Train: true},
		rivals: []rival{pytorch.in("eager", "channels-last", "compile")},
	},
}}

// resNetTask is the logits of square pictures, or a step of SGD with momentum on them.
type resNetTask struct {
	Model string `json:"model"`
	Batch int    `json:"batch"`
	Size  int    `json:"size"`
	Train bool   `json:"train"`
}

func (t resNetTask) amount() float64 { return float64(t.Batch) }

func (t resNetTask) pixels(stream int) *tensor.Tensor {
	return uniform(stream, t.Batch, 3, t.Size, t.Size)
}

func (t resNetTask) start(ctx context.Context, eng *engine.Engine) (job, error) {
	var opts []models.LoadOption
	if t.Train {
		opts = append(opts, models.Trainable())
	}
	model, err := vision.Load(ctx, t.Model, opts...)
	if err != nil {
		return job{}, fmt.Errorf("%w (bench sets HF_HUB_OFFLINE unless it is given --download)", err)
	}
	if !t.Train {
		return cycle(engine.Compile(eng, model.Forward, engine.TraceOnce()), t.pixels(dataStream)), nil
	}

	type batch struct{ Pixels, Labels *tensor.Tensor }
	var data []batch
	_, labels := model.Head.Features()
	for i := range batches {
		data = append(data, batch{t.pixels(dataStream + 2*i), classes(dataStream+2*i+1, labels, t.Batch)})
	}
	optimizer := optim.NewSGD(nn.Params(model), 1e-4, optim.Momentum(0.9))
	return cycle(engine.Compile(eng, func(s *tensor.Scope, b batch) *tensor.Tensor {
		loss := nn.CrossEntropy(model.Forward(s.WithTraining(true), b.Pixels), b.Labels)
		optimizer.Minimize(s, loss)
		return loss
	}), data...), nil
}
