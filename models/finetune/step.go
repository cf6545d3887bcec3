package finetune

import (
	"context"
	"errors"

	"github.com/reprise/reprise/backend/hostmem"
	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/models/internal/footprint"
	"github.com/reprise/reprise/models/internal/watch"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/nn/optim"
	"github.com/reprise/reprise/tensor"
)

// A step keeps its activations as far as a memory budget allows, and the planner
// recomputes the cheapest of the rest. If it finds no way, or the device has less
// to spare than was thought, each block becomes a checkpoint region instead, for the
// rest of the process's run. All of these give the same bits, so none is saved.

type lossFunc = engine.Func[batch, *tensor.Tensor]

// compile makes the optimizer, and the functions for a step and for a loss alone.
func (r *Run) compile(eng *engine.Engine, lm *models.LM) {
	steps := r.settings.Steps
	warmUp := 1 + steps/20
	r.state.Optimizer = optim.NewAdamW(nn.Params(r.state.Adapter), r.settings.Rate, optim.WeightDecay(0), optim.Clip(1),
		optim.Scheduled(optim.WarmUp(warmUp, optim.Linear(max(steps-warmUp, 1), 0.1))))

	loss := func(s *tensor.Scope, b batch, how ...models.ForwardOption) *tensor.Tensor {
		return nn.ChunkedCrossEntropy(s, lm.Output, lm.Hidden(s, b.IDs, how...), b.Labels, nn.IgnoreLabel(noLabel))
	}
	step := func(how ...models.ForwardOption) func(*tensor.Scope, batch) *tensor.Tensor {
		return func(s *tensor.Scope, b batch) *tensor.Tensor {
			loss := loss(s.WithTraining(true).WithKey(b.Key), b, how...)
			r.state.Optimizer.Minimize(s, loss)
			return loss
		}
	}
	var opts []engine.FuncOption
	if !watch.Take(lm).Foreign() { // only our own layers are known to be pure
		opts = append(opts, engine.TraceOnce())
	}
	r.loss = engine.Compile(eng, func(s *tensor.Scope, b batch) *tensor.Tensor { return loss(s, b) }, opts...)
	if r.settings.MixedPrecision {
		opts = append(opts, engine.MixedPrecision())
	}
	r.step = engine.Compile(eng, step(models.Checkpointed()), opts...)
	if budget := r.budget(eng.Device(), lm); budget > 0 {
		r.step, r.checkpointed = engine.Compile(eng, step(), append(opts, engine.MemoryBudget(budget))...), r.step
	}
	r.state.LossScale = r.step.LossScale()
}

// budget returns the bytes that a step's activations may take. It is 0 or less if that is unknown, or there are none to spare.
func (r *Run) budget(d engine.DeviceInfo, lm *models.LM) int64 {
	if r.settings.MemoryBudget != 0 {
		return r.settings.MemoryBudget
	}
	weights := footprint.Of([]any{lm, r.state.Optimizer})
	if d.Kind == "discrete GPU" {
		return d.Memory - weights - d.Memory/5 // for the driver and the desktop
	}
	return (min(d.Memory, hostmem.Capacity(d.Memory)) - weights) * 2 / 3 // other programs share this memory
}

// takeStep trains on a batch, and returns its loss.
func (r *Run) takeStep(ctx context.Context, b batch) (float64, error) {
	loss, err := r.call(ctx, r.step, b)
	if _, over := errors.AsType[*engine.BudgetError](err); r.checkpointed == nil || !over && !errors.Is(err, engine.ErrOutOfMemory) {
		return loss, err
	}
	if r.state.LossScale != nil { // each function has its own
		scale, err := r.state.LossScale.Load()
		if err == nil {
			err = r.checkpointed.LossScale().Store(scale)
		}
		if err != nil {
			return 0, err
		}
	}
	r.step.Reset()
	r.step, r.checkpointed, r.state.LossScale = r.checkpointed, nil, r.checkpointed.LossScale()
	return r.call(ctx, r.step, b)
}
