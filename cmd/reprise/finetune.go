package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/models/finetune"
	"github.com/reprise/reprise/models/lora"
)

// plainLength is the default length for plain text. It is short so that a step is
// quick on a CPU; records get a longer one, since they are better left whole.
const plainLength = 128

type finetuneCommand struct {
	modelFlags `embed:""`

	Data string `required:"" placeholder:"FILE" help:"Plain text, or JSON Lines with \"text\" or \"messages\"; - for standard input."`
	Out  string `required:"" placeholder:"DIR" help:"Where the adapter goes, with what is needed to resume."`

	Steps   int      `default:"100" help:"How many steps to train for."`
	Batch   int      `default:"4" help:"How many rows each step has."`
	Length  int      `placeholder:"N" help:"The most tokens in a row. The default is 128 for plain text and 512 for JSON."`
	Rate    float64  `default:"0.0005" help:"The highest learning rate."`
	Rank    int      `default:"8" help:"The adapter's rank."`
	Alpha   float64  `placeholder:"A" help:"The adapter is scaled by alpha/rank. The default is twice the rank."`
	Dropout float64  `placeholder:"P" help:"Dropout on the adapter's input. The default is none."`
	Targets []string `placeholder:"NAME" help:"The layers to adapt, such as q_proj,v_proj. The default is all."`
	Seed    uint64   `default:"1" help:"The seed of the adapter, the held-out rows and the batches."`

	trainingFlags `embed:""`
}

// Validate is called by kong. It refuses the zeros that the library takes for its defaults.
func (f *finetuneCommand) Validate() error {
	for _, flag := range []struct {
		name  string
		value float64
	}{{"steps", float64(f.Steps)}, {"batch", float64(f.Batch)}, {"rate", f.Rate}, {"rank", float64(f.Rank)}} {
		if flag.value <= 0 {
			return fmt.Errorf("--%s is %v; it must be above 0", flag.name, flag.value)
		}
	}
	return nil
}

// Run starts or resumes a run. Ctrl-C saves it.
func (f *finetuneCommand) Run(ctx context.Context, c *console) (err error) {
	text, err := await(ctx, func() ([]byte, error) { return readText(f.Data) })
	if err != nil {
		return err
	}
	examples, isJSON, err := parseExamples(f.Data, text)
	if err != nil {
		return err
	}
	settings := finetune.Settings{
		Steps: f.Steps, Batch: f.Batch, Length: f.Length, Rate: f.Rate, Seed: f.Seed, MixedPrecision: f.MixedPrecision,
		Adapter: lora.Config{Rank: f.Rank, Alpha: f.Alpha, Dropout: f.Dropout, Targets: f.Targets, Base: f.Model},
	}
	kind := fmt.Sprint(len(examples), " records")
	if !isJSON {
		if kind = "plain text"; f.Length == 0 {
			settings.Length = plainLength
		}
	}
	eng, err := c.open()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, eng.Close()) }()
	lm, err := loadModel(ctx, c, f.Model, f.loadOptions(), models.LoadLM)
	if err != nil {
		return err
	}
	training, err := finetune.Open(ctx, eng, lm, examples, f.Out, settings)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, training.Close()) }()

	start, d := training.Status(), eng.Device()
	c.notef("Training %d parameters on %s (%d rows, and %d held out), on %s (%s, %s).",
		start.Parameters, kind, start.Rows, start.HeldOutRows, d.Spec, d.Name, d.Kind)
	f.warn(c, start)
	var report func(float64, int)
	bar := &progress{}
	if left := f.Steps - start.Steps; left > 0 {
		bar = newProgress(c.stderr, left)
		report = bar.step
	}
	err = training.Train(ctx, report)
	bar.close()

	end := training.Status()
	switch interrupted := errors.Is(err, context.Canceled); {
	case interrupted && end.Steps > 0:
		c.notef("Stopped and saved after step %d of %d. The same command resumes.", end.Steps, f.Steps)
	case err != nil:
		return err
	}
	return errors.Join(c.print(newFinetuneResult(d.Spec, f.Out, start, end)), err)
}

// warn tells of whatever is not as the command line would suggest.
func (f *finetuneCommand) warn(c *console, s finetune.Status) {
	if f.Length > s.Settings.Length {
		c.notef("warning: the model sees at most %d tokens, so that is the length.", s.Settings.Length)
	}
	if len(s.Cut) > 0 {
		c.notef("warning: %d of the chats have more than %d tokens and lose their end, the first at %s. Raise --length, or shorten them.",
			len(s.Cut), s.Settings.Length, s.Cut[0])
	}
	if s.HeldOutRows == 0 {
		c.notef("warning: the data is a single row, so none is held out.")
	}
	if s.Steps == f.Steps {
		c.notef("The run in %s has had all its steps already.", f.Out)
	} else if s.Steps > 0 {
		c.notef("Resuming after step %d; %d are left.", s.Steps, f.Steps-s.Steps)
	}
}

// finetuneResult leaves out the losses that have not been measured.
type finetuneResult struct {
	Device      string `json:"device"`
	Out         string `json:"out"`
	Steps       int    `json:"steps"`
	ResumedAt   int    `json:"resumed_at,omitempty"`
	Interrupted bool   `json:"interrupted,omitempty"`

	FirstLoss        *float64 `json:"first_loss,omitempty"`
	LastLoss         *float64 `json:"last_loss,omitempty"`
	FirstHeldOutLoss *float64 `json:"first_held_out_loss,omitempty"`
	LastHeldOutLoss  *float64 `json:"last_held_out_loss,omitempty"`
}

func newFinetuneResult(device, out string, start, end finetune.Status) finetuneResult {
	r := finetuneResult{Device: device, Out: out, Steps: end.Steps, ResumedAt: start.Steps, Interrupted: end.After == nil}
	losses := func(l *finetune.Losses) (training, heldOut *float64) {
		switch {
		case l == nil:
			return nil, nil
		case end.HeldOutRows == 0:
			return &l.Training, nil
		}
		return &l.Training, &l.HeldOut
	}
	r.FirstLoss, r.FirstHeldOutLoss = losses(end.Before)
	r.LastLoss, r.LastHeldOutLoss = losses(end.After)
	return r
}

func (r finetuneResult) String() string {
	var text strings.Builder
	if r.LastLoss != nil {
		fmt.Fprintf(&text, "Training loss %.3f → %.3f.\n", *r.FirstLoss, *r.LastLoss)
	}
	if r.LastHeldOutLoss != nil {
		fmt.Fprintf(&text, "Held-out loss %.3f → %.3f.\n", *r.FirstHeldOutLoss, *r.LastHeldOutLoss)
	}
	fmt.Fprintf(&text, "The adapter is in %s; give it to reprise generate as --adapter.", r.Out)
	return text.String()
}
