package finetune

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/gofrs/flock"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/models/internal/footprint"
	"github.com/reprise/reprise/models/lora"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/nn/optim"
	"github.com/reprise/reprise/tensor"
)

// saveEvery bounds what is lost if the process is killed.
const saveEvery = time.Minute

// Run is the training of one adapter. It is for one goroutine at a time.
type Run struct {
	task     task
	dir      string
	lock     *flock.Flock
	settings Settings
	data     *dataset

	cut, dropped []string
	reencoded    bool

	state struct {
		Adapter   *lora.Adapter    `nn:"adapter"`
		Optimizer *optim.Optimizer `nn:"optimizer"`
		LossScale *tensor.Variable `nn:"loss_scale"` // nil but in mixed precision
	}
	progress, onDisk progress

	step, loss *scoreFunc
	recompute  recomputation
}

// Status is what there is to tell of a run.
type Status struct {
	Settings Settings // with the defaults filled in
	Steps    int      // done so far

	Rows, HeldOutRows int // to train on, and kept from training
	Parameters        int // in the adapter

	// These are the origins of the chats that are longer than a row. One that is cut
	// loses the end of its replies. One that is dropped has no reply that starts in time.
	Cut, Dropped []string

	// Reencoded says that an earlier release began the run, and made other rows of the
	// same examples. The steps that are left, and both losses, are of the present rows.
	Reencoded bool

	// These are nil until they have been measured.
	Before, After *Losses
}

// Losses are mean cross-entropies of a token or a label, in nats. Those before and after a
// run are of the same rows, so they differ by what was learnt alone.
type Losses struct {
	Training float64 // of the rows of the first two steps
	HeldOut  float64 // 0 if the data is a single row, so that none is held out

	// Accuracy is the share of the held-out rows that a classifier labels rightly.
	Accuracy float64 `json:",omitzero"`
}

// Close lets other runs use the folder. The model keeps its adapter.
func (r *Run) Close() error {
	if r.lock == nil {
		return nil
	}
	return r.lock.Close()
}

// Status returns how the run stands.
func (r *Run) Status() Status {
	s := Status{
		Settings: r.settings, Steps: r.progress.Steps, Before: r.progress.Before, After: r.progress.After,
		Rows: len(r.data.training), HeldOutRows: len(r.data.heldOut),
		Cut: slices.Clone(r.cut), Dropped: slices.Clone(r.dropped), Reencoded: r.reencoded,
	}
	for _, p := range nn.Params(r.state.Adapter) {
		s.Parameters += int(footprint.Elements(p))
	}
	return s
}

// Train runs the steps that are left. After each it calls report, unless that is
// nil, with the batch's loss and the count of tokens, or of labels, that it is the mean of.
//
// It saves every minute, at the end, and when ctx is cancelled or memory runs out.
// A step that either cuts short has changed nothing, and is the first to be run on
// resuming. After any other failure the folder has the last save.
func (r *Run) Train(ctx context.Context, report func(loss float64, tokens int)) error {
	err := r.train(ctx, report)
	unharmed := errors.Is(err, engine.ErrOutOfMemory) || errors.Is(err, ctx.Err()) || errors.Is(err, context.Cause(ctx))
	if err == nil || unharmed && r.progress.Steps > 0 {
		if err := r.save(true); err != nil {
			return err
		}
	}
	return err
}

func (r *Run) train(ctx context.Context, report func(float64, int)) (err error) {
	p := &r.progress
	if p.Before == nil {
		if p.Before, err = r.evaluate(ctx); err != nil {
			return err
		}
	}
	for saved := time.Now(); p.Steps < r.settings.Steps; {
		b, targets := r.pad(r.data.at(p.Steps), p.Steps)
		loss, err := r.takeStep(ctx, b)
		if err != nil {
			return err
		}
		p.Steps++
		if report != nil {
			report(loss, targets)
		}
		if time.Since(saved) >= saveEvery {
			if err := r.save(false); err != nil {
				return err
			}
			saved = time.Now()
		}
	}
	if p.After == nil {
		p.After, err = r.evaluate(ctx)
	}
	return err
}

// An outcome is a [score] that has been read.
type outcome struct{ loss, right float64 }

func (r *Run) call(ctx context.Context, f *scoreFunc, b batch) (o outcome, _ error) {
	out, err := f.Call(ctx, b)
	if errors.Is(err, engine.ErrOutOfMemory) {
		return o, fmt.Errorf("a batch of %d rows of %d tokens does not fit; lower the batch or the length: %w", b.IDs.Dim(0), b.IDs.Dim(1), err)
	} else if err != nil {
		return o, err
	}
	if o.loss, err = out.Loss.Item(); math.IsNaN(o.loss) || math.IsInf(o.loss, 0) {
		return o, fmt.Errorf("the loss is %v after %d steps; start again with a lower rate", o.loss, r.progress.Steps)
	}
	if err == nil && out.Right != nil {
		o.right, err = out.Right.Item()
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
	return &Losses{training.loss, heldOut.loss, heldOut.right}, nil
}

// measure returns the means over the targets of some rows.
func (r *Run) measure(ctx context.Context, rows []packedRow) (outcome, error) {
	sum, count := outcome{}, 0
	for some := range slices.Chunk(rows, r.settings.Batch) {
		b, targets := r.pad(some, 0)
		o, err := r.call(ctx, r.loss, b)
		if err != nil {
			return o, err
		}
		sum, count = outcome{sum.loss + o.loss*float64(targets), sum.right + o.right}, count+targets
	}
	return outcome{sum.loss / float64(max(count, 1)), sum.right / float64(max(count, 1))}, nil
}
