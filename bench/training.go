package main

import (
	"math/rand/v2"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/nn/optim"
	"github.com/reprise/reprise/tensor"
)

// anyRand is for the layers' constructors, whose weights trainingStep replaces.
func anyRand() *rand.Rand { return rand.New(rand.NewPCG(0, 0)) }

// trainingStep initialises a model, and returns its step.
func trainingStep[In any](eng *engine.Engine, model any, lossOf func(*tensor.Scope, In) *tensor.Tensor, opts ...engine.FuncOption) (*engine.Func[In, *tensor.Tensor], error) {
	if err := initialise(model); err != nil {
		return nil, err
	}
	return optimizing(eng, model, lossOf, opts...), nil
}

// optimizing returns the function that computes a batch's loss and takes a step of AdamW.
func optimizing[In any](eng *engine.Engine, model any, lossOf func(*tensor.Scope, In) *tensor.Tensor, opts ...engine.FuncOption) *engine.Func[In, *tensor.Tensor] {
	optimizer := optim.NewAdamW(nn.Params(model), 1e-3, optim.DataParallel(world, model))
	return engine.Compile(eng, func(s *tensor.Scope, in In) *tensor.Tensor {
		loss := lossOf(s, in)
		optimizer.Minimize(s, loss)
		if world.Size() > 1 {
			return world.AllReduce(s, loss).Scale(1 / float64(world.Size()))
		}
		return loss
	}, opts...)
}
