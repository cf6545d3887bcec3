package finetune

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/gofrs/flock"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/models/lora"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/nn/optim"
	"github.com/reprise/reprise/tensor"
)

// saveEvery bounds what is lost if the process is killed.
const saveEvery = time.Minute

// Run is the training of one adapter. It is for one goroutine at a time.
type Run struct {
	dir      string
	lock     *flock.Flock
	settings Settings
	data     *dataset
	cut      []string

	state struct {
		Adapter   *lora.Adapter    `nn:"adapter"`
		Optimizer *optim.Optimizer `nn:"optimizer"`
		LossScale *tensor.Variable `nn:"loss_scale"` // nil but in mixed precision
	}
	progress, onDisk progress

	step, loss *engine.Func[batch, *tensor.Tensor]
}

// Status is what there is to tell of a run.
type Status struct {
	Settings Settings // with the defaults filled in
	Steps    int      // done so far

	Rows, HeldOutRows int      // to train on, and kept from training
	Cut               []string // the origins of the chats that lost their end
	Parameters        int      // in the adapter

	// These are nil until they have been measured.
	Before, After *Losses
}

// Losses are mean cross-entropies of a token, in nats. Those before and after a
// run are of the same rows, so they differ by what was learnt alone.
type Losses struct {
	Training float64 // of the rows of the first two steps
	HeldOut  float64 // 0 if the data is a single row, so that none is held out
}

// Open starts a run in a folder, or resumes the one that is there. It adds an
// adapter to the model, which must have none. A folder with anything else that
// could be lost, such as a run on other data or with other settings, is refused
// and left as it is. So is one that another process is using.
func Open(ctx context.Context, eng *engine.Engine, lm *models.LM, examples []Example, dir string, s Settings) (_ *Run, err error) {
	if s, err = s.resolved(lm); err != nil {
		return nil, err
	}
	encoded, err := encode(ctx, lm, examples, s.Length)
	if err != nil {
		return nil, err
	}
	r := &Run{dir: dir, settings: s, cut: encoded.cut}
	if r.progress.Identity, err = identify(lm, encoded.rows, s); err != nil {
		return nil, err
	}
	r.data = newDataset(encoded.rows, s)

	if r.state.Adapter, err = lora.New(lm, rand.New(rand.NewPCG(s.Seed, streamAdapter)), s.Adapter); err != nil {
		return nil, err
	}
	warmUp := 1 + s.Steps/20
	r.state.Optimizer = optim.NewAdamW(nn.Params(r.state.Adapter), s.Rate, optim.WeightDecay(0), optim.Clip(1),
		optim.Scheduled(optim.WarmUp(warmUp, optim.Linear(max(s.Steps-warmUp, 1), 0.1))))

	loss := func(s *tensor.Scope, b batch) *tensor.Tensor {
		return nn.CrossEntropy(lm.Forward(s, b.IDs, models.Checkpointed()), b.Labels, nn.IgnoreLabel(noLabel))
	}
	r.loss = engine.Compile(eng, loss)
	var opts []engine.FuncOption
	if s.MixedPrecision {
		opts = append(opts, engine.MixedPrecision())
	}
	r.step = engine.Compile(eng, func(s *tensor.Scope, b batch) *tensor.Tensor {
		loss := loss(s.WithTraining(true).WithKey(b.Key), b)
		r.state.Optimizer.Minimize(s, loss)
		return loss
	}, opts...)
	r.state.LossScale = r.step.LossScale()

	if err := r.resume(); err != nil {
		for _, p := range lm.Projections() {
			p.Adapter = nil
		}
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

func (r *Run) resume() error {
	if err := r.claim(); err != nil {
		return err
	}
	f, err := r.saved()
	if f == nil {
		return err
	}
	defer f.Close()
	r.onDisk = r.progress
	return f.Load(r.state)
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
		Rows: len(r.data.training), HeldOutRows: len(r.data.heldOut), Cut: slices.Clone(r.cut),
	}
	for _, p := range nn.Params(r.state.Adapter) {
		s.Parameters += p.Shape()[0] * p.Shape()[1]
	}
	return s
}

// Train runs the steps that are left. After each it calls report, unless that is
// nil, with the batch's loss and the count of tokens that it is the mean of.
//
// It saves every minute, at the end, and when ctx is cancelled, in which case it
// returns the context's error. After any other failure the folder has the last save.
func (r *Run) Train(ctx context.Context, report func(loss float64, tokens int)) error {
	err := r.train(ctx, report)
	if cancelled := ctx.Err() != nil && errors.Is(err, ctx.Err()); err == nil || cancelled && r.progress.Steps > 0 {
		if err := r.save(); err != nil {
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
		b, tokens := r.data.pad(r.data.at(p.Steps), p.Steps)
		loss, err := r.call(ctx, r.step, b)
		if err != nil {
			return err
		}
		p.Steps++
		if report != nil {
			report(loss, tokens)
		}
		if time.Since(saved) >= saveEvery {
			if err := r.save(); err != nil {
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

// call returns a batch's loss.
func (r *Run) call(ctx context.Context, f *engine.Func[batch, *tensor.Tensor], b batch) (float64, error) {
	out, err := f.Call(ctx, b)
	if errors.Is(err, engine.ErrOutOfMemory) {
		return 0, fmt.Errorf("a batch of %d rows of %d tokens does not fit; lower the batch or the length: %w", b.IDs.Dim(0), b.IDs.Dim(1), err)
	} else if err != nil {
		return 0, err
	}
	loss, err := out.Item()
	if math.IsNaN(loss) || math.IsInf(loss, 0) {
		return 0, fmt.Errorf("the loss is %v after %d steps; start again with a lower rate", loss, r.progress.Steps)
	}
	return loss, err
}

func (r *Run) evaluate(ctx context.Context) (*Losses, error) {
	training, err := r.meanLoss(ctx, r.data.sample())
	if err != nil {
		return nil, err
	}
	heldOut, err := r.meanLoss(ctx, r.data.heldOut)
	if err != nil {
		return nil, err
	}
	return &Losses{training, heldOut}, nil
}

func (r *Run) meanLoss(ctx context.Context, rows []row) (float64, error) {
	sum, count := 0.0, 0
	for some := range slices.Chunk(rows, r.settings.Batch) {
		b, tokens := r.data.pad(some, 0)
		loss, err := r.call(ctx, r.loss, b)
		if err != nil {
			return 0, err
		}
		sum, count = sum+loss*float64(tokens), count+tokens
	}
	return sum / float64(max(count, 1)), nil
}
