package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/models/finetune"
	"github.com/reprise/reprise/models/lora"
)

type finetuneCommand struct {
	modelFlags `embed:""`

	Data string `required:"" placeholder:"FILE" help:"Plain text, or texts or chats as JSON, JSON Lines or CSV; for an encoder, texts with labels; - for standard input."`
	Out  string `required:"" placeholder:"DIR" help:"Where the adapter or the classifier goes, with what is needed to resume."`

	Format     string   `default:"auto" enum:"auto,text,json,csv" help:"How to read the data: text, json or csv. The default goes by its name and its start."`
	IgnoreKeys []string `placeholder:"KEY" help:"Keys or columns of the data to leave unread."`
	TextKey    string   `placeholder:"KEY" help:"For a classifier, the key or column of the texts. The default is text."`
	LabelKey   string   `placeholder:"KEY" help:"For a classifier, the key or column of the labels. The default is label."`

	Steps   *int     `placeholder:"N" help:"How many steps to train for. The default is 100, or for a classifier enough for three passes over the data."`
	Batch   *int     `placeholder:"N" help:"How many rows each step has, on all ranks together. The default is 4, or 16 for a classifier."`
	Length  int      `placeholder:"N" help:"The most tokens in a row. The default is 128 for plain text and 512 for records."`
	Rate    *float64 `placeholder:"R" help:"The highest learning rate. The default is 0.0005, or 0.002 for a narrow classifier, such as MiniLM."`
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
	return cmp.Or(checkPositive("steps", f.Steps), checkPositive("batch", f.Batch), checkPositive("rate", f.Rate), checkPositive("rank", &f.Rank))
}

func checkPositive[N int | float64](flag string, value *N) error {
	if value != nil && *value <= 0 {
		return fmt.Errorf("--%s is %v; it must be above 0", flag, *value)
	}
	return nil
}

// A lesson is the data of a fine-tune, with what depends on the kind of model that learns it.
type lesson interface {
	// open loads the model, and starts or resumes its run.
	open(ctx context.Context, c *console, eng *engine.Engine) (*finetune.Run, error)

	// kind says what the data is, as in "12 records".
	kind() string

	// warn tells of whatever in the data is not learnt as it stands.
	warn(c *console, s finetune.Status)

	// conclude adds to a result what is the lesson's own.
	conclude(r *finetuneResult, end finetune.Status)
}

// Run starts or resumes a run. Ctrl-C, SIGTERM and SIGHUP save it.
func (f *finetuneCommand) Run(ctx context.Context, c *console) error {
	defer outliveBrokenPipes()()
	return c.together(f.Data, func(c *console) error { return f.read(ctx, c) })
}

// read opens the data, and runs on that.
func (f *finetuneCommand) read(ctx context.Context, c *console) error {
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
	l, err := f.lesson(ctx, c, in.name, watched(ctx, in.file, reading))
	if err != nil {
		return err
	}
	return f.run(ctx, c, l)
}

func (f *finetuneCommand) run(ctx context.Context, c *console, l lesson) (err error) {
	eng, err := c.open()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, eng.Close()) }()
	training, err := l.open(ctx, c, eng)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, training.Close()) }()

	start, d := training.Status(), eng.Device()
	c.notef("Training %d parameters on %s (%d rows, and %d held out), on %s (%s, %s)%s.",
		start.Parameters, l.kind(), start.Rows, start.HeldOutRows, d.Spec, d.Name, d.Kind, c.onRanks())
	l.warn(c, start)
	f.warn(c, start)
	if err := c.warnOfRanks(eng, start.Settings.Batch); err != nil {
		return err
	}
	err = trainShowing(ctx, training, start.Settings.Steps-start.Steps, c.stderr)

	end := training.Status()
	switch interrupted := errors.Is(err, context.Canceled); {
	case interrupted && end.Steps > 0:
		c.notef("Stopped and saved after step %d of %d. The same command resumes.", end.Steps, end.Settings.Steps)
	case err != nil:
		return err
	}
	result := newFinetuneResult(d.Spec, f.Out, start, end)
	result.Ranks = c.world.Size()
	l.conclude(&result, end)
	return errors.Join(c.print(result), err)
}

func (f *finetuneCommand) settings(c *console) finetune.Settings {
	return finetune.Settings{
		Steps: *cmp.Or(f.Steps, new(0)), Batch: *cmp.Or(f.Batch, new(0)), Rate: *cmp.Or(f.Rate, new(0.0)),
		World:  c.world,
		Length: f.Length, Seed: f.Seed, MixedPrecision: f.MixedPrecision, MemoryBudget: int64(f.MemoryBudget) << 20,
		Adapter: lora.Config{Rank: f.Rank, Alpha: f.Alpha, Dropout: f.Dropout, Targets: f.Targets, Base: f.Model},
	}
}

// trainShowing runs the steps that are left, and shows their progress. A write
// that has stalled, as to a paused terminal, does not hold up the save.
func trainShowing(ctx context.Context, training *finetune.Run, left int, out io.Writer) error {
	bar := &progress{}
	if left > 0 {
		bar = newProgress(out, left)
	}
	if training.Status().Labels != nil {
		bar.unit = "texts"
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
func (f *finetuneCommand) warn(c *console, s finetune.Status) {
	if f.Length > s.Settings.Length {
		c.notef("warning: the model sees at most %d tokens, so that is the length.", s.Settings.Length)
	}
	if s.Steps == s.Settings.Steps {
		c.notef("The run in %s has had all its steps already.", f.Out)
	} else if s.Steps > 0 {
		c.notef("Resuming after step %d; %d are left.", s.Steps, s.Settings.Steps-s.Steps)
	}
}

// finetuneResult leaves out the losses that have not been measured.
type finetuneResult struct {
	Device      string `json:"device"`
	Ranks       int    `json:"ranks"`
	Out         string `json:"out"`
	Steps       int    `json:"steps"`
	ResumedAt   int    `json:"resumed_at,omitempty"`
	Interrupted bool   `json:"interrupted,omitempty"`

	FirstLoss        *float64 `json:"first_loss,omitempty"`
	LastLoss         *float64 `json:"last_loss,omitempty"`
	FirstHeldOutLoss *float64 `json:"first_held_out_loss,omitempty"`
	LastHeldOutLoss  *float64 `json:"last_held_out_loss,omitempty"`

	// These are a classifier's.
	Labels          []string `json:"labels,omitempty"`
	HeldOutRows     int      `json:"held_out_rows,omitempty"`
	HeldOutAccuracy *float64 `json:"held_out_accuracy,omitempty"`
	MajorityShare   *float64 `json:"majority_share,omitempty"`

	ending string // what people are told after the losses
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
	return text.String() + r.ending
}
