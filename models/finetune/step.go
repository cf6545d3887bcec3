package finetune

import (
	"context"
	"errors"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/models/internal/watch"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/nn/optim"
	"github.com/reprise/reprise/tensor"
)

type lossFunc = engine.Func[batch, *tensor.Tensor]

// compile makes the optimizer, and the functions for a step and for a loss alone.
func (r *Run) compile(eng *engine.Engine, lm *models.LM) {
	steps := r.settings.Steps
	warmUp := 1 + steps/20
	r.state.Optimizer = optim.NewAdamW(nn.Params(r.state.Adapter), r.settings.Rate, optim.WeightDecay(0), optim.Clip(1),
		optim.Scheduled(optim.WarmUp(warmUp, optim.Linear(max(steps-warmUp, 1), 0.1))))

	loss := func(s *tensor.Scope, b batch) *tensor.Tensor {
		hidden := lm.Hidden(s, b.IDs, models.CheckpointedFirst(b.Checkpoints))
		return nn.ChunkedCrossEntropy(s, lm.Output, hidden, b.Labels, nn.IgnoreLabel(noLabel))
	}
	var opts []engine.FuncOption
	if !watch.Take(lm).Foreign() { // only our own layers are known to be pure
		opts = append(opts, engine.TraceOnce())
	}
	r.loss = engine.Compile(eng, loss, opts...)
	if r.settings.MixedPrecision {
		opts = append(opts, engine.MixedPrecision())
	}
	r.step = engine.Compile(eng, func(s *tensor.Scope, b batch) *tensor.Tensor {
		loss := loss(s.WithTraining(true).WithKey(b.Key), b)
		r.state.Optimizer.Minimize(s, loss)
		return loss
	}, opts...)
	r.state.LossScale = r.step.LossScale()

	r.recompute = recomputation{step: r.step, blocks: lm.Decoder.Sizes().Layers, budget: r.settings.MemoryBudget}
	if r.recompute.budget == 0 {
		r.recompute.budget = budgetOn(eng.Device(), []any{lm, r.state.Optimizer})
	}
}

// takeStep trains on a batch, and returns its loss. If the device has less
// to spare than was thought, it recomputes more, and tries again.
func (r *Run) takeStep(ctx context.Context, b batch) (loss float64, err error) {
	for {
		if b.Checkpoints, err = r.recompute.checkpoints(ctx, b); err != nil {
			return 0, err
		}
		loss, err = r.call(ctx, r.step, b)
		if !errors.Is(err, engine.ErrOutOfMemory) || b.Checkpoints == allBlocks {
			return loss, err
		}
		r.recompute.tighten(ctx, b)
	}
}
