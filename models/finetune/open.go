package finetune

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"time"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/models/lora"
	"github.com/reprise/reprise/nn"
)

// Open starts a run in a folder, or resumes the one that is there. It adds an
// adapter to the model, which must have none. A folder with anything else that
// could be lost, such as a run on other data or with other settings, is refused
// and left as it is. So is one that another process is using.
func Open(ctx context.Context, eng *engine.Engine, lm *models.LM, examples []Example, dir string, s Settings) (*Run, error) {
	return OpenSeq(ctx, eng, lm, each(examples), dir, s)
}

// OpenSeq is as [Open], for examples that need not all fit in memory. It goes over
// them once, keeps only their tokens, and fails with the first error among them.
func OpenSeq(ctx context.Context, eng *engine.Engine, lm *models.LM, examples iter.Seq2[Example, error], dir string, s Settings) (*Run, error) {
	return openOn(ctx, time.Now(), eng, lm, examples, dir, s)
}

// openOn is OpenSeq on a given day, which a new run keeps as its date.
func openOn(ctx context.Context, day time.Time, eng *engine.Engine, lm *models.LM, examples iter.Seq2[Example, error], dir string, s Settings) (*Run, error) {
	s, err := s.resolved(lm)
	if err == nil {
		err = lm.CheckFit(eng.Device())
	}
	if err != nil {
		return nil, err
	}
	adapter, err := lora.New(lm, rand.New(rand.NewPCG(s.Seed, streamAdapter)), s.Adapter)
	if err != nil {
		return nil, err
	}
	r := &Run{task: language{lm, examples}, dir: dir, settings: s}
	r.progress = progress{Version: version, Date: day.Format(time.DateOnly), Identity: identity{Settings: describe(s)}}
	return r.open(ctx, eng, adapter)
}

// open starts or resumes a run whose model has just been given its adapter. If that fails, it takes the adapter off.
func (r *Run) open(ctx context.Context, eng *engine.Engine, adapter *lora.Adapter) (_ *Run, err error) {
	r.state.Adapter, r.team = adapter, teamOf(r.settings.World)
	if err = r.team.agree(r.startOrResume(ctx, eng)); err != nil {
		for _, p := range r.task.model().Projections() {
			p.Adapter = nil
		}
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

func (r *Run) startOrResume(ctx context.Context, eng *engine.Engine) (err error) {
	if r.progress.Date, err = first(r.team, "the date", r.progress.Date); err != nil {
		return err
	}
	begun, err := first(r.team, "whether the run has begun", r.begun())
	if err != nil {
		return err
	}
	// Ranks whose adapters have other shapes could not even make the optimizer.
	outline := identity{Settings: r.progress.Identity.Settings}
	for _, v := range nn.Variables(r.state.Adapter) {
		outline.Model += fmt.Sprint(v.DType(), v.Shape())
	}
	if err := r.team.checkSame(outline); err != nil {
		return err
	}
	if r.compile(eng); begun {
		return r.resume(ctx)
	}
	return r.start(ctx)
}

// start begins a new run. It makes the folder last, so that bad data leaves nothing behind.
func (r *Run) start(ctx context.Context) (err error) {
	if err := r.checkVacant(); err != nil {
		return err
	}
	if err := r.task.read(ctx, r); err != nil {
		return err
	}
	if r.progress.Identity.Model, err = modelDigest(ctx, r.task.model(), r.state.Adapter); err != nil {
		return err
	}
	if err := r.team.checkSame(r.progress.Identity); err != nil {
		return err
	}
	if err := r.claim(); err != nil {
		return err
	}
	return r.checkVacant() // another run may have come and gone meanwhile
}

// resume loads the folder's state, once it has shown to be this run's. The
// quickest checks come first.
func (r *Run) resume(ctx context.Context) error {
	if err := r.claim(); err != nil {
		return err
	}
	if r.team.rank > 0 && !r.begun() {
		return fmt.Errorf("this rank does not see the run in %s; keep it on a disk that all machines share, or copy rank 0's to them", r.dir)
	}
	f, saved, err := r.openState()
	if err != nil {
		return err
	}
	defer f.Close()
	if unlike := r.progress.Identity.settingsUnlike(saved.Identity); unlike != "" {
		return r.different(unlike)
	}
	if !saved.possible(r.settings.Steps) {
		return r.damaged(fmt.Errorf("%s is damaged at step %d of %d", stateFile, saved.Steps, r.settings.Steps))
	}
	if r.progress.Identity.Model, err = modelDigest(ctx, r.task.model(), r.state.Adapter); err != nil {
		return err
	}

	r.progress.Steps, r.progress.Before, r.progress.After = saved.Steps, saved.Before, saved.After
	if l, ok := r.task.(language); ok && saved.Version < version {
		err = r.migrate(ctx, l.lm, l.examples, saved)
	} else {
		err = r.recognize(ctx, saved)
	}
	if err != nil {
		return err
	}
	return f.Load(r.state)
}

// recognize checks that the model and the examples are those of a saved run.
func (r *Run) recognize(ctx context.Context, saved progress) error {
	if r.progress.Identity.Model != saved.Identity.Model {
		return r.different(anotherModel)
	}
	r.progress.Date, r.onDisk = saved.Date, saved
	if err := r.task.read(ctx, r); err != nil {
		return err
	}
	if r.progress.Identity.Data != saved.Identity.Data {
		return r.different(otherData)
	}
	return r.checkFirstLoss(ctx, saved)
}

// lossTolerance is the share of a loss by which devices may differ, with a wide margin.
const lossTolerance = 1e-3

// checkFirstLoss measures again the loss that a run began with, while the adapter
// still changes nothing. That notices what weights do not tell of a model, such as
// the base of its rotary positions.
func (r *Run) checkFirstLoss(ctx context.Context, saved progress) error {
	now, err := r.measure(ctx, r.data.sample())
	if was := saved.Before.Training; err == nil && math.Abs(now.Loss-was) > lossTolerance*max(was, 1) {
		return r.different(anotherModel)
	}
	return err
}
