package main

import (
	"context"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

// Flow matching: a picture and some noise are the ends of a straight path,
//
//	x(t) = noise + t · (picture − noise),
//
// and the model learns the velocity along it, picture − noise, from x(t) and t.

const (
	unlabelled = 0.1 // the share of pictures whose class the model is not told
	guidance   = 2.5 // how far sampling exaggerates what the class adds
	eulerSteps = 20
)

// flowLoss is the error in the velocity, at a random point of each picture's path.
func flowLoss(s *tensor.Scope, model *DiT, pictures, labels *tensor.Tensor) *tensor.Tensor {
	batch := pictures.Dim(0)
	labels = labels.MaskedFill(s.Uniform(batch).Less(tensor.Scalar(unlabelled)), float64(noClass))
	t := s.Normal(batch).Sigmoid() // chiefly mid-way, where there is most to learn
	noise := s.Normal(pictures.Shape()...)
	velocity := pictures.Sub(noise)
	x := noise.Add(t.Reshape(batch, 1, 1).Mul(velocity))
	return nn.MSE(model.Velocity(s, x, t, labels), velocity)
}

// sample carries noise along the learnt flow, to a picture of each label.
func sample(ctx context.Context, eng *engine.Engine, model *DiT, labels *tensor.Tensor, side int) (*tensor.Tensor, error) {
	noise := engine.Compile(eng, func(s *tensor.Scope, side int) *tensor.Tensor { return s.Normal(labels.Len(), side, side) })
	x, err := noise.Call(ctx, side)

	// This step is traced, so the blocks are inlined in it, whatever their compile limit.
	type state struct{ X, T *tensor.Tensor }
	euler := engine.Compile(eng, func(s *tensor.Scope, in state) *tensor.Tensor {
		t := in.T.BroadcastTo(labels.Len())
		labelled := model.Velocity(s, in.X, t, labels)
		free := model.Velocity(s, in.X, t, tensor.FullLike(labels, float64(noClass)))
		velocity := free.Add(labelled.Sub(free).Scale(guidance))
		return in.X.Add(velocity.DivScalar(eulerSteps))
	})
	for i := 0; i < eulerSteps && err == nil; i++ {
		x, err = euler.Call(ctx, state{x, tensor.Scalar(float64(i) / eulerSteps)})
	}
	return x, err
}
