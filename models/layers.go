package models

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"path"
	"slices"
	"strings"

	"github.com/reprise/reprise/internal/exec"
	"github.com/reprise/reprise/internal/trace"
	"github.com/reprise/reprise/models/internal/hub"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/nn/weights"
	"github.com/reprise/reprise/tensor"
)

// layerReader makes layers of the sizes that a configuration states, for the
// weights in a file. Their variables take no memory, and have no values until finish.
type layerReader struct {
	file    *weights.File
	float32 bool

	// Names are given without the prefix that transformers puts before those of a
	// model's body, if it is saved with a head. stored is that, or empty.
	prefix, stored string

	variables map[string]*tensor.Variable // by name in the file
	skipped   []string
	err       error // the first
}

// weights downloads and opens the weights. The caller must call finish.
func (src *source) weights(ctx context.Context, prefix string) (*layerReader, error) {
	found, err := src.fetchWeights(ctx)
	if err != nil {
		return nil, err
	}
	file, err := weights.Open(found)
	if err != nil {
		return nil, err
	}
	w := &layerReader{file: file, float32: src.float32, prefix: prefix, variables: make(map[string]*tensor.Variable)}
	if slices.ContainsFunc(file.Names(), func(name string) bool { return strings.HasPrefix(name, prefix) }) {
		w.stored = prefix
	}
	return w, nil
}

// fetchWeights returns the path of the weights, or of the index of their shards.
func (src *source) fetchWeights(ctx context.Context) (string, error) {
	file, err := src.repo.File(ctx, cmp.Or(src.config.Weights, "model.safetensors"))
	if noFile := err; errors.Is(noFile, hub.ErrAbsent) && src.config.Weights == "" {
		if file, err = src.repo.File(ctx, "model.safetensors.index.json"); errors.Is(err, hub.ErrAbsent) {
			return "", errors.Join(noFile, errors.New("weights in another format can be converted by transformers' save_pretrained"))
		}
	}
	if err != nil || !strings.HasSuffix(file, ".json") {
		return file, err
	}
	shards, err := weights.Shards(file)
	if err != nil {
		return "", err
	}
	for _, shard := range shards {
		if _, err := src.repo.File(ctx, path.Join(path.Dir(src.config.Weights), shard)); err != nil {
			return "", err
		}
	}
	return file, nil
}

// finish gives the variables their values, and closes the file. It fails unless
// the file has just those tensors, in just those shapes.
func (w *layerReader) finish() error {
	defer w.file.Close()
	if w.err != nil {
		return w.err
	}
	return w.file.Load(w.variables, weights.Convert(), weights.Ignore(func(name string) bool {
		return w.variables[name] == nil && slices.ContainsFunc(w.skipped, func(skipped string) bool {
			return name == skipped || strings.HasPrefix(name, skipped+".")
		})
	}))
}

// skip allows the file to have tensors or layers that the model does not use.
func (w *layerReader) skip(names ...string) {
	for _, name := range names {
		w.skipped = append(w.skipped, name, w.stored+name)
	}
}

func (w *layerReader) has(fullName string) bool {
	_, err := w.file.Info(fullName)
	return err == nil
}

// same reports whether two tensors are stored alike. It compares their hashes, so
// as to hold neither in memory. One that cannot be read is left for finish to report.
func (w *layerReader) same(a, b string) bool {
	seed := maphash.MakeSeed()
	sum := func(name string) (uint64, error) {
		v, err := w.file.Variable(name)
		if err != nil {
			return 0, err
		}
		defer v.Release()
		var h maphash.Hash
		h.SetSeed(seed)
		fmt.Fprint(&h, v.DType(), v.Shape())
		err = trace.Dump((*exec.Variable)(v), &h, new([]byte))
		return h.Sum64(), err
	}
	sumA, errA := sum(a)
	sumB, errB := sum(b)
	return errA == nil && errB == nil && sumA == sumB
}

func (w *layerReader) variable(name string, dims ...int) *tensor.Variable {
	return w.variableAt(w.stored+name, dims...)
}

func (w *layerReader) variableAt(fullName string, dims ...int) *tensor.Variable {
	dt := tensor.Float32
	if info, err := w.file.Info(fullName); err == nil && info.DType.IsFloat() && !w.float32 {
		dt = info.DType
	}
	v, err := tensor.Try(func() *tensor.Variable { return tensor.NewVariable(tensor.Full(dt, 0, dims...)) })
	if err != nil && w.err == nil {
		w.err = fmt.Errorf("%s makes %s too large: %w", configFile, fullName, errors.Unwrap(err))
	}
	w.variables[fullName] = v
	return v
}

func (w *layerReader) embedding(name string, ids, width int) *nn.Embedding {
	return &nn.Embedding{Weight: w.variable(name+".weight", ids, width)}
}

// vocabulary returns a language model's first layer and its last, which may be
// tied to have one weight. As in transformers, a file that has a different weight
// for each outranks a configuration that ties them.
func (w *layerReader) vocabulary(name string, ids, width int, tied bool) (*nn.Embedding, *Projection) {
	const headWeight = "lm_head.weight"
	head := &Projection{Name: "lm_head"}
	if table := w.stored + name + ".weight"; tied && w.has(table) && w.has(headWeight) {
		tied = w.same(table, headWeight)
	}
	if tied && (w.has(w.stored+name+".weight") || !w.has(headWeight)) {
		tokens := w.embedding(name, ids, width)
		head.Weight = tokens.Weight
		w.skip(headWeight)
		return tokens, head
	}
	head.Weight = w.variableAt(headWeight, ids, width)
	if tied {
		return &nn.Embedding{Weight: head.Weight}, head
	}
	return w.embedding(name, ids, width), head
}

func (w *layerReader) layerNorm(name string, width int, epsilon float64) *nn.LayerNorm {
	weight, bias := name+".weight", name+".bias"
	if w.has(w.stored + name + ".gamma") { // as in the first BERTs
		weight, bias = name+".gamma", name+".beta"
	}
	return &nn.LayerNorm{Weight: w.variable(weight, width), Bias: w.variable(bias, width), Epsilon: epsilon}
}

func (w *layerReader) rmsNorm(name string, width int, epsilon float64) *nn.RMSNorm {
	return &nn.RMSNorm{Weight: w.variable(name+".weight", width), Epsilon: epsilon}
}

func (w *layerReader) linear(name string, in, out int, biased bool) *Projection {
	p := &Projection{Name: w.prefix + name, Weight: w.variable(name+".weight", out, in)}
	if biased {
		p.Bias = w.variable(name+".bias", out)
	}
	return p
}

// transposed returns a linear layer that is stored as GPT-2 stores them.
func (w *layerReader) transposed(name string, in, out int) *Projection {
	weight, bias := w.variable(name+".weight", in, out), w.variable(name+".bias", out)
	return &Projection{Name: w.prefix + name, Weight: weight, Bias: bias, Transposed: true}
}
