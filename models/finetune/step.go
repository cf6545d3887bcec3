package finetune

import (
	"context"
	"errors"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/models/internal/watch"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/nn/optim"
	"github.com/reprise/reprise/tensor"
)

type scoreFunc = engine.Func[batch, score]

// compile makes the optimizer, and the functions for a step and for a loss alone.
func (r *Run) compile(eng *engine.Engine) {
	steps := r.settings.Steps
	warmUp := 1 + steps/20
	r.state.Optimizer = optim.NewAdamW(nn.Params(r.state.Adapter), r.settings.Rate, optim.WeightDecay(0), optim.Clip(1),
		optim.Scheduled(optim.WarmUp(warmUp, optim.Linear(max(steps-warmUp, 1), 0.1))), optim.DataParallel(r.team, r.state.Adapter))

	var opts []engine.FuncOption
	if !watch.Take(r.task.model()).Foreign() { // only our own layers are known to be pure
		opts = append(opts, engine.TraceOnce())
	}
	r.loss = engine.Compile(eng, r.task.score, opts...)
	if r.settings.MixedPrecision {
		opts = append(opts, engine.MixedPrecision())
	}
	r.step = engine.Compile(eng, func(s *tensor.Scope, b batch) score {
		score := r.task.score(s.WithTraining(true).WithKey(b.Key), b)
		r.state.Optimizer.MinimizeWeighted(s, score.Loss, b.Targets)
		return score
	}, opts...)
	r.state.LossScale = r.step.LossScale()

	r.recompute = recomputation{step: r.step, blocks: r.task.blocks(), budget: r.settings.MemoryBudget}
	if r.recompute.budget == 0 {
		r.recompute.budget = budgetOn(eng.Device(), []any{r.task.model(), r.state.Optimizer}, r.team.neighbours())
	}
}

// takeStep trains on a batch, and returns how this rank did. If a device has less
// to spare than was thought, it recomputes more, and tries again.
func (r *Run) takeStep(ctx context.Context, b batch, targets int) (o outcome, err error) {
	for {
		b.Checkpoints, err = r.recompute.checkpoints(ctx, b)
		if err = r.team.agree(err); err != nil {
			return o, err
		}
		if o, err = call(ctx, r.step, b, targets); err == nil { // it fails on all ranks or on none
			return o, nil
		}
		// Ranks that fail at once each have their own reason.
		if final, _ := r.team.any("why a step failed", !errors.Is(err, engine.ErrOutOfMemory)); final {
			return o, err
		}
		if more, _ := r.team.any("whether to recompute more", b.Checkpoints != allBlocks); !more {
			return o, err
		}
		r.recompute.tighten(ctx, b)
	}
}
