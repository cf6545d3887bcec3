package models

import (
	"context"
	"slices"

	"github.com/reprise/reprise/models/tokenizer"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

// Load loads a kind of model that this package does not know, from a folder or by its
// Hugging Face name. The function reads the configuration and makes the layers, which
// must be in exported fields. Their names are those in the file, in full.
// [Quantize] applies to each [Projection] among them.
func Load[M any](ctx context.Context, model string, build func(*Loader) (M, error), opts ...LoadOption) (M, error) {
	loaded, err := load(ctx, model, opts, func(files *modelFiles) (m otherModel[M], _ error) {
		l := files.newLoader(ctx, "")
		err := l.run(func() (err error) {
			if m.Model, err = build(l); err == nil {
				nn.Variables(&m) // panics at a layer in a field that is not exported
			}
			return err
		})
		return m, err
	})
	return loaded.Model, err
}

// Trainable loads the weights as float32 parameters, which [nn.Params] finds for an
// optimizer. Without it they are frozen.
func Trainable() LoadOption { return func(o *loadOptions) { o.trainable, o.float32 = true, true } }

// otherModel is a model of which only its layers are known.
type otherModel[M any] struct{ Model M }

// A layer that shares its weight with an embedding is the output layer, and the two are quantised together.
func (m otherModel[M]) matrices() (all matrices) {
	embeddings := layersIn[nn.Embedding](&m)
	for _, p := range layersIn[Projection](&m) {
		tied := slices.IndexFunc(embeddings, func(e *nn.Embedding) bool { return e.Weight == p.Weight && e.Quantized == p.Quantized })
		if tied < 0 {
			all.layers = append(all.layers, p)
		} else {
			all.tokens, all.output = append(all.tokens, embeddings[tied]), append(all.output, p)
		}
	}
	return all
}

// File returns the text of another of the model's files of settings, such as
// preprocessor_config.json. The error matches hub.ErrAbsent if there is none.
func (l *Loader) File(name string) ([]byte, error) { return l.files.read(l.ctx, name) }

// Tokenizer loads the model's tokenizer.
func (l *Loader) Tokenizer() (*tokenizer.Tokenizer, error) { return l.files.tokenizer(l.ctx) }

// Has reports whether the model has a tensor.
func (l *Loader) Has(name string) bool { return l.has(l.stored(name)) }

// Buffer is as [Loader.Variable], for a tensor that is not trained even under
// [Trainable], such as a batch norm's running mean.
func (l *Loader) Buffer(name string, dims ...int) *tensor.Variable {
	stored := l.stored(name)
	return l.variableBy(tensor.NewVariable, stored, l.dtype(stored), dims...)
}
