package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"time"

	"github.com/reprise/reprise/dist"
	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/internal/exec/ranks"
	"github.com/reprise/reprise/internal/gpt"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/nn/optim"
	"github.com/reprise/reprise/tensor"
)

// The model and its training are sized to learn the most in half a minute on two cores.
var trainShape = gpt.Config{Tokens: 256, Length: 16, Width: 128, Layers: 2, Heads: 4}

const (
	peakRate          = 2e-3
	sampleTemperature = 0.7

	maxSteps  = 1 << 30 // the optimizer counts them in an int32
	maxSample = 1 << 20
	maxBatch  = 1 << 16
)

type trainCommand struct {
	Text   string `required:"" placeholder:"FILE" help:"The text to learn from, or - for standard input."`
	Steps  int    `default:"1600" help:"How many steps to train for."`
	Batch  int    `default:"32" help:"How many excerpts each step has, on all ranks together."`
	Sample int    `default:"400" help:"How many bytes the model then writes."`
	Seed   uint64 `default:"1" help:"The seed of the weights, the batches and the sample."`

	trainingFlags `embed:""`
}

// trainingFlags is the flags that train and finetune have alike.
type trainingFlags struct {
	MixedPrecision bool `help:"Give matmuls float16 operands, which is faster on a GPU that has matrix units."`
}

// Validate is called by kong.
func (t *trainCommand) Validate() error {
	if t.Steps < 1 || t.Steps > maxSteps {
		return fmt.Errorf("--steps is %d; it must be at least 1, and at most %d", t.Steps, maxSteps)
	}
	if t.Batch < 1 || t.Batch > maxBatch {
		return fmt.Errorf("--batch is %d; it must be from 1 to %d", t.Batch, maxBatch)
	}
	if t.Sample < 0 || t.Sample > maxSample {
		return fmt.Errorf("--sample is %d; it must be from 0 to %d", t.Sample, maxSample)
	}
	return nil
}

// Run trains a model and prints a sample. Ctrl-C cuts the training short, and
// the sample is then of what has been learnt so far. Other signals leave it out.
func (t *trainCommand) Run(ctx context.Context, c *console) error {
	return c.together(t.Text, func(c *console) error { return t.run(ctx, c) })
}

func (t *trainCommand) run(ctx context.Context, c *console) (err error) {
	text, err := await(ctx, func() ([]byte, error) { return readText(t.Text) })
	if err != nil {
		return err
	}
	if line := firstInvalidLine(text); line > 0 {
		c.notef("warning: %s:%d is not UTF-8; such bytes are learnt, but left out of the sample. Save the file as UTF-8 to keep them.", t.Text, line)
	}
	if text = bytes.TrimSpace(text); len(text) < 2 {
		return fmt.Errorf("%s has too little text to learn from: it needs two characters at the very least", t.Text)
	}
	eng, err := c.open(engine.Seed(t.Seed))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, eng.Close()) }()

	shape := trainShape
	shape.Length = min(shape.Length, len(text)-1)
	rng := rand.New(rand.NewPCG(t.Seed, 0))
	model := gpt.New(rng, shape)
	d := eng.Device()
	c.notef("Training on %d bytes of text, on %s (%s, %s)%s.", len(text), d.Spec, d.Name, d.Kind, c.onRanks())
	if d.Fallback != "" {
		c.notef("No GPU is in use: %s.", d.Fallback)
	}

	if rank, err := firstUnlike("the text and the flags", crc32.ChecksumIEEE(text), t.Steps, t.Batch, t.Seed, t.trainingFlags); err != nil {
		return err
	} else if rank > 0 {
		return fmt.Errorf("ranks 0 and %d have other texts or flags; give every machine the same", rank)
	}
	if err := c.warnOfRanks(eng, t.Batch); err != nil {
		return err
	}
	bar := newProgress(c.stderr, t.Steps)
	result, err := t.train(ctx, c.world, eng, model, func() *tensor.Tensor { return excerpts(rng, text, t.Batch, shape.Length+1) }, bar)
	bar.close()
	if c.world.Rank() > 0 {
		return err
	}
	sampling := ctx
	switch result.Interrupted = errors.Is(err, context.Canceled); {
	case err == nil:
	case !result.Interrupted || result.Steps == 0:
		return err
	case errors.Is(context.Cause(ctx), errTerminated):
		return errors.Join(c.print(result), err)
	default:
		c.notef("Stopped after %d steps. Writing a sample; Ctrl-C again quits.", result.Steps)
		sampling = context.WithoutCancel(ctx)
	}

	start := rng.IntN(len(text) - shape.Length)
	sample, err := model.Continue(sampling, eng, text[start:start+shape.Length], t.Sample, sampleTemperature)
	if err != nil && !errors.Is(err, context.Canceled) {
		return err
	}
	result.Sample = printable(string(sample))
	return errors.Join(c.print(result), ctx.Err())
}

// train runs the steps. Even if it fails, its result tells of those that it finished.
func (t *trainCommand) train(ctx context.Context, w *dist.World, eng *engine.Engine, model *gpt.Model, next func() *tensor.Tensor, bar *progress) (trainResult, error) {
	warmUp := 1 + t.Steps/20
	schedule := optim.WarmUp(warmUp, optim.Linear(t.Steps-warmUp+1, 0))
	optimizer := optim.NewAdamW(nn.Params(model), peakRate, optim.Betas(0.9, 0.99), optim.Clip(1), optim.Scheduled(schedule), optim.DataParallel(w, model))
	options := []engine.FuncOption{engine.TraceOnce()}
	if t.MixedPrecision {
		options = append(options, engine.MixedPrecision())
	}
	step := engine.Compile(eng, func(s *tensor.Scope, text *tensor.Tensor) *tensor.Tensor {
		// Every rank draws the whole batch, and learns from its share. One that has none gives a row no weight.
		first, end := ranks.Share(t.Batch, w.Rank(), w.Size())
		loss := model.Loss(s, text.Slice(0, min(first, end-1), end))
		share := float64(end-first) / float64(t.Batch)
		optimizer.MinimizeWeighted(s, loss, tensor.Full(tensor.Float32, share))
		return w.AllReduce(s, loss.MulScalar(share))
	}, options...)

	r := trainResult{Device: eng.Device().Spec, Ranks: w.Size()}
	start, before := time.Now(), eng.Work()
	for r.Steps < t.Steps {
		text := next()
		out, err := step.Call(ctx, text)
		if err != nil {
			return r, err
		}
		if r.LastLoss, err = out.Item(); err != nil {
			return r, err
		}
		if math.IsNaN(r.LastLoss) || math.IsInf(r.LastLoss, 0) {
			return r, fmt.Errorf("the loss is %v at step %d; try another --seed or --device", r.LastLoss, r.Steps+1)
		}
		if r.Steps++; r.Steps == 1 {
			r.FirstLoss = r.LastLoss
		}
		bar.step(r.LastLoss, text.Dim(0)*(text.Dim(1)-1))

		stats, after := step.Stats(), eng.Work()
		r.Compiles, r.Captures, r.Replays = stats.Compiles, stats.Captures, stats.Replays
		r.Dispatches, before = after.Dispatches-before.Dispatches, after
		r.Seconds, r.TokensPerSecond = time.Since(start).Seconds(), bar.tokensPerSecond()
	}
	return r, nil
}

// excerpts returns some stretches of a text, drawn at random, as the rows of a tensor.
func excerpts(rng *rand.Rand, text []byte, count, length int) *tensor.Tensor {
	ids := make([]int32, 0, count*length)
	for range count {
		start := rng.IntN(len(text) - length + 1)
		for _, b := range text[start : start+length] {
			ids = append(ids, int32(b))
		}
	}
	return tensor.From(ids, count, length)
}

type trainResult struct {
	Device          string  `json:"device"`
	Ranks           int     `json:"ranks"`
	Steps           int     `json:"steps"`
	Interrupted     bool    `json:"interrupted,omitempty"`
	FirstLoss       float64 `json:"first_loss"`
	LastLoss        float64 `json:"last_loss"`
	Seconds         float64 `json:"seconds"`
	TokensPerSecond float64 `json:"tokens_per_second"`

	// These are the training step's. Sampling is another function.
	Compiles   int64 `json:"compiles"`
	Captures   int64 `json:"captures"`
	Replays    int64 `json:"replays"`
	Dispatches int64 `json:"dispatches_per_step"`

	Sample string `json:"sample"`
}

func (r trainResult) String() string {
	return fmt.Sprintf(`
%s

Loss %.3f → %.3f in %.1f s on %s (%.0f tokens/s).
Forward, backward and optimizer are one graph of %d dispatches: %d compiled, %d captured, %d replayed.`,
		r.Sample, r.FirstLoss, r.LastLoss, r.Seconds, r.Device, r.TokensPerSecond, r.Dispatches, r.Compiles, r.Captures, r.Replays)
}
