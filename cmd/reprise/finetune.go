package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/reprise/reprise/models"
	"github.com/reprise/reprise/models/finetune"
	"github.com/reprise/reprise/models/lora"
)

// plainLength is the default length for plain text. It is short so that a step is
// quick on a CPU; records get a longer one, since they are better left whole.
const plainLength = 128

type finetuneCommand struct {
	modelFlags `embed:""`

	Data string `required:"" placeholder:"FILE" help:"Plain text, or texts or chats as JSON, JSON Lines or CSV; - for standard input."`
	Out  string `required:"" placeholder:"DIR" help:"Where the adapter goes, with what is needed to resume."`

	Format     string   `default:"auto" enum:"auto,text,json,csv" help:"How to read the data: text, json or csv. The default goes by its name and its start."`
	IgnoreKeys []string `placeholder:"KEY" help:"Keys or columns of the data to leave unread."`

	Steps   int      `default:"100" help:"How many steps to train for."`
	Batch   int      `default:"4" help:"How many rows each step has."`
	Length  int      `placeholder:"N" help:"The most tokens in a row. The default is 128 for plain text and 512 for records."`
	Rate    float64  `default:"0.0005" help:"The highest learning rate."`
	Rank    int      `default:"8" help:"The adapter's rank."`
	Alpha   float64  `placeholder:"A" help:"The adapter is scaled by alpha/rank. The default is twice the rank."`
	Dropout float64  `placeholder:"P" help:"Dropout on the adapter's input. The default is none."`
	Targets []string `placeholder:"NAME" help:"The layers to adapt, such as q_proj,v_proj. The default is all."`
	Seed    uint64   `default:"1" help:"The seed of the adapter, the held-out rows and the batches."`

	MemoryBudget uint32 `placeholder:"MIB" help:"The MiB that a step's activations may take; blocks are recomputed to fit. The default goes by the device's memory."`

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

// Run starts or resumes a run. Ctrl-C, SIGTERM and SIGHUP save it.
func (f *finetuneCommand) Run(ctx context.Context, c *console) error {
	defer outliveBrokenPipes()()
	in, err := await(ctx, func() (textSource, error) { return openText(f.Data) }) // a named pipe waits for its writer
	if err != nil {
		return err
	}
	defer in.close()
	if in.info.Size() > maxText {
		return fmt.Errorf("%s: %w", in.name, errTooLarge)
	}
	c.notef("Reading %s.", in.name)
	reading := &readingProgress{byteBar: byteBar{out: c.stderr}, total: in.info.Size()}
	defer reading.close()
	data, err := newTrainingData(in.name, watched(ctx, in.file, reading), f.Format, f.IgnoreKeys)
	if err != nil {
		return err
	}
	return f.run(ctx, c, data)
}

func (f *finetuneCommand) run(ctx context.Context, c *console, data *trainingData) (err error) {
	eng, err := c.open()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, eng.Close()) }()
	lm, err := loadModel(ctx, c, eng, f.Model, append(f.loadOptions(), models.ContextLength(f.Length)), models.LoadLM)
	if err != nil {
		return err
	}
	training, err := finetune.OpenSeq(ctx, eng, lm, data.examples, f.Out, f.settings(data.format))
	if err != nil {
		return f.withHint(err, data)
	}
	defer func() { err = errors.Join(err, training.Close()) }()

	start, d, kind := training.Status(), eng.Device(), "plain text"
	if data.format != formatText {
		kind = fmt.Sprint(data.records, " records")
	}
	c.notef("Training %d parameters on %s (%d rows, and %d held out), on %s (%s, %s).",
		start.Parameters, kind, start.Rows, start.HeldOutRows, d.Spec, d.Name, d.Kind)
	f.warn(c, data, start)
	err = trainShowing(ctx, training, f.Steps-start.Steps, c.stderr)

	end := training.Status()
	switch interrupted := errors.Is(err, context.Canceled); {
	case interrupted && end.Steps > 0:
		c.notef("Stopped and saved after step %d of %d. The same command resumes.", end.Steps, f.Steps)
	case err != nil:
		return err
	}
	return errors.Join(c.print(newFinetuneResult(d.Spec, f.Out, start, end)), err)
}

// withHint says how to resume a run that read the same data in another way.
func (f *finetuneCommand) withHint(err error, data *trainingData) error {
	switch {
	case !errors.Is(err, finetune.ErrDifferentRun):
	case slices.Contains(data.passedOver, partText):
		return fmt.Errorf(`%w. If it was started on "text" alone, name the other keys in --ignore-keys`, err)
	case f.Format == formatAuto && data.format != formatText && formatByName(f.Data) != formatJSON:
		return fmt.Errorf("%w. If it was started on this data as plain text, give --format text", err)
	}
	return err
}

func (f *finetuneCommand) settings(format string) finetune.Settings {
	s := finetune.Settings{
		Steps: f.Steps, Batch: f.Batch, Length: f.Length, Rate: f.Rate, Seed: f.Seed, MixedPrecision: f.MixedPrecision,
		MemoryBudget: int64(f.MemoryBudget) << 20,
		Adapter:      lora.Config{Rank: f.Rank, Alpha: f.Alpha, Dropout: f.Dropout, Targets: f.Targets, Base: f.Model},
	}
	if format == formatText {
		s.Length = cmp.Or(s.Length, plainLength)
	}
	return s
}

// trainShowing runs the steps that are left, and shows their progress. A write
// that has stalled, as to a paused terminal, does not hold up the save.
func trainShowing(ctx context.Context, training *finetune.Run, left int, out io.Writer) error {
	bar := &progress{}
	if left > 0 {
		bar = newProgress(out, left)
	}
	var writing sync.WaitGroup
	unsaved.RLock()
	err := training.Train(ctx, func(loss float64, tokens int) {
		written := make(chan struct{})
		writing.Go(func() {
			bar.step(loss, tokens)
			close(written)
		})
		select {
		case <-written:
		case <-ctx.Done():
		}
	})
	unsaved.RUnlock()
	writing.Wait()
	bar.close()
	return err
}

// warn tells of whatever is not as the command line would suggest.
func (f *finetuneCommand) warn(c *console, data *trainingData, s finetune.Status) {
	if len(data.passedOver) > 0 {
		c.notef("The keys %.40q add nothing to learn, and are passed over.", data.passedOver)
	}
	if len(data.unanswered) > 0 {
		c.notef("warning: %d of the prompts have an empty reply and are dropped, the first at %s.", len(data.unanswered), data.unanswered[0])
	}
	if f.Length > s.Settings.Length {
		c.notef("warning: the model sees at most %d tokens, so that is the length.", s.Settings.Length)
	}
	if len(s.Cut) > 0 {
		c.notef("warning: %d of the chats have more than %d tokens and lose their end, the first at %s. Raise --length, or shorten them.",
			len(s.Cut), s.Settings.Length, s.Cut[0])
	}
	if len(s.Dropped) > 0 {
		c.notef("warning: %d of the chats have no reply within %d tokens and are dropped, the first at %s. Raise --length, or shorten them.",
			len(s.Dropped), s.Settings.Length, s.Dropped[0])
	}
	if s.Reencoded {
		c.notef("warning: an earlier release began this run, and picked other tokens of these chats to learn. The steps that are left learn the right ones; " +
			"for a run that has only those, choose another folder.")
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
