package finetune

import (
	"context"
	"errors"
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
	team     team
	dir      string
	lock     *flock.Flock
	settings Settings
	data     *dataset

	cut, dropped []string
	reencoded    bool
	labels       *LabelSummary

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
	Parameters        int // in the adapter, with any head

	// These are the origins of the chats that are longer than a row. One that is cut
	// loses the end of its replies. One that is dropped has no reply that starts in time.
	// For a classifier, Cut has the texts that are longer than a row.
	Cut, Dropped []string

	Labels *LabelSummary // nil but for a classifier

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
		Cut: slices.Clone(r.cut), Dropped: slices.Clone(r.dropped), Reencoded: r.reencoded, Labels: r.labels,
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
	if err != nil {
		unharmed, _ = r.team.any("whether to save", unharmed) // only one rank may have been cancelled
	}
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
		o, err := r.takeStep(ctx, b, targets)
		if err != nil {
			return err
		}
		o.SaveDue = time.Since(saved) >= saveEvery
		if o, err = r.pool(o); err != nil {
			return err
		}
		p.Steps++
		if report != nil {
			report(o.Loss, o.Targets)
		}
		if o.SaveDue {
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
