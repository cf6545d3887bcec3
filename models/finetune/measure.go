package finetune

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/exec/ranks/gather"
)

// An outcome is a [score] that has been read, or several together. Its fields are exported for [gather.Values].
type outcome struct {
	Loss    float64 // the mean over the targets
	Right   float64
	Targets int

	SaveDue bool // by the clock of some rank; it goes with a step's loss, which saves a round among them
}

// sum returns several outcomes as one.
func sum(outcomes []outcome) (all outcome) {
	if len(outcomes) == 1 {
		return outcomes[0]
	}
	for _, o := range outcomes {
		all = outcome{all.Loss + o.Loss*float64(o.Targets), all.Right + o.Right, all.Targets + o.Targets, all.SaveDue || o.SaveDue}
	}
	all.Loss /= float64(max(all.Targets, 1))
	return all
}

// call runs a function on this rank's batch.
func call(ctx context.Context, f *scoreFunc, b batch, targets int) (outcome, error) {
	o := outcome{Targets: targets}
	out, err := f.Call(ctx, b)
	if errors.Is(err, engine.ErrOutOfMemory) {
		return o, fmt.Errorf("a batch of %d rows of %d tokens does not fit; lower the batch or the length: %w", b.IDs.Dim(0), b.IDs.Dim(1), err)
	} else if err != nil {
		return o, err
	}
	if o.Loss, err = out.Loss.Item(); err == nil && out.Right != nil {
		o.Right, err = out.Right.Item()
	}
	return o, err
}

// pool returns the sum of all ranks' outcomes, which must be finite.
func (r *Run) pool(mine outcome) (outcome, error) {
	all, err := gather.Values(r.team.job, "the loss", mine)
	o := sum(all)
	if math.IsNaN(o.Loss) || math.IsInf(o.Loss, 0) {
		return o, fmt.Errorf("the loss is %v after %d steps; start again with a lower rate", o.Loss, r.progress.Steps)
	}
	return o, err
}

func (r *Run) evaluate(ctx context.Context) (*Losses, error) {
	training, err := r.measure(ctx, r.data.sample())
	if err != nil {
		return nil, err
	}
	heldOut, err := r.measure(ctx, r.data.heldOut)
	if err != nil {
		return nil, err
	}
	return &Losses{training.Loss, heldOut.Loss, heldOut.Right / float64(max(heldOut.Targets, 1))}, nil
}

// measure returns how the model does on some rows.
func (r *Run) measure(ctx context.Context, rows []packedRow) (o outcome, err error) {
	var outcomes []outcome
	for some := range slices.Chunk(rows, r.settings.Batch) {
		b, targets := r.pad(some, 0)
		if o, err = call(ctx, r.loss, b, targets); err != nil {
			break
		}
		outcomes = append(outcomes, o)
	}
	if err = r.team.agree(err); err != nil {
		return o, err
	}
	return r.pool(sum(outcomes))
}
