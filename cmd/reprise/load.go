package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"golang.org/x/term"

	"github.com/reprise/reprise/engine"
	"github.com/reprise/reprise/models"
)

// modelFlags is the flags of a command that loads a pretrained model. The command's tag sets the example.
type modelFlags struct {
	Model   string `required:"" placeholder:"MODEL" help:"A folder, or a name on the Hugging Face hub, such as ${example}."`
	Float32 bool   `name:"float32" help:"Convert 16-bit weights to float32 when loading."`

	Quantize int `placeholder:"BITS" help:"Round the weights to 8 or 4 bits when loading, for less memory and more speed."`

	Float32Activations bool `name:"float32-activations" help:"With quantised weights, keep activations and any KV cache in float32."`
	Float16MatMul      bool `name:"float16-matmul" help:"Let a GPU's matrix units multiply float weights in float16, to read long texts faster."`
}

func (f *modelFlags) loadOptions() []models.LoadOption {
	opts := []models.LoadOption{models.Quantize(f.Quantize)}
	if f.Float32 {
		opts = append(opts, models.Float32())
	}
	if f.Float32Activations {
		opts = append(opts, models.Float32Activations())
	}
	if f.Float16MatMul {
		opts = append(opts, models.Float16MatMul())
	}
	return opts
}

// inferenceFlags is the flags of a command that runs a pretrained model, and does not train it.
type inferenceFlags struct {
	modelFlags `embed:""`

	RoundActivations bool `help:"With quantised weights, round activations to 8 bits even where that is no faster, so that devices agree."`
}

func (f *inferenceFlags) loadOptions() []models.LoadOption {
	opts := f.modelFlags.loadOptions()
	if f.RoundActivations {
		opts = append(opts, models.RoundActivations())
	}
	return opts
}

// A loader is models.LoadLM or models.LoadEncoder.
type loader[M any] func(context.Context, string, ...models.LoadOption) (M, error)

// loadModel loads a model for an engine, unless it is too large for that.
func loadModel[M any](ctx context.Context, c *console, eng *engine.Engine, model string, opts []models.LoadOption, load loader[M]) (M, error) {
	d := downloads{byteBar: byteBar{out: c.stderr}}
	defer d.close()
	return load(ctx, model, append(opts, models.Progress(d.report), models.ForDevice(eng.Device()))...)
}

// readModelConfig decodes a model's config.json, and fetches none of its weights.
func readModelConfig(ctx context.Context, c *console, model string, into any) error {
	d, enough := downloads{byteBar: byteBar{out: c.stderr}}, errors.New("the configuration has been read")
	defer d.close()
	_, err := models.Load(ctx, model, func(l *models.Loader) (any, error) { return nil, cmp.Or(l.Config(into), enough) }, models.Progress(d.report))
	if errors.Is(err, enough) {
		return nil
	}
	return err
}

// downloads shows a bar for each file that is downloaded, or a line where there is no terminal.
type downloads struct {
	byteBar
	file string
}

func (d *downloads) report(file string, done, total int64) {
	terminal := isTerminal(d.out)
	if file != d.file {
		d.close()
		d.file = file
		if !terminal {
			fmt.Fprintf(d.out, "downloading %s\n", file)
		}
	}
	if terminal {
		d.show(printable(file), done, total)
	}
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// await returns the result of a read that cannot be cancelled, unless the context ends first.
func await[T any](ctx context.Context, read func() (T, error)) (T, error) {
	var result, none T
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}
