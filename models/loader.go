package models

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/reprise/reprise/models/internal/setting"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/tensor"
)

// Loader gives an [Architecture] its configuration, and makes its layers from the
// model's weights, whatever their file format. It is valid until Load returns.
//
// Names are those of transformers, without the architecture's Prefix. The first
// layer that is made downloads the weights, so check the configuration before that.
// Variables get their values after Load returns. [LoadLM] then fails unless the
// model has just the tensors that were asked for or skipped, in just those shapes.
//
// A method that fails panics as a wrong op does, and LoadLM returns the error.
type Loader struct {
	ctx    context.Context
	files  *modelFiles
	config *config
	open   func() (weightStore, error)
	store  weightStore // nil until the first layer

	prefix       string // the architecture's
	formerPrefix string // what older files have in its place, if anything
	storedPrefix string // whichever the names in the store have, or empty

	float32, float16Vocabulary bool

	contextLength int // what is wanted
	longContext   int // the most that it can give, or 0

	variables map[string]*tensor.Variable // by name in the store
	quantized map[string]*nn.Quantized    // likewise, those that are stored quantised
	skipped   []string
	afterFill []func() error // each makes a value that no tensor in the store has, such as a rotary table

	failure error // what a method panicked for
	done    bool
}

// maxTensors is above what a file can list. It stops a loop over a number of layers
// that an architecture took from a damaged configuration, and did not check.
const maxTensors = 1 << 18

func (files *modelFiles) newLoader(ctx context.Context, prefix string) *Loader {
	return &Loader{
		ctx: ctx, files: files,
		config: files.config, open: func() (weightStore, error) { return files.openWeights(ctx) }, prefix: prefix, float32: files.float32,
		contextLength: files.contextLength,
		variables:     make(map[string]*tensor.Variable), quantized: make(map[string]*nn.Quantized),
	}
}

// run has build make a model's layers, and then gives them their values.
func (l *Loader) run(build func() error) error {
	defer func() {
		if l.done = true; l.store != nil {
			l.store.Close()
		}
	}()
	err, panicked := tensor.Try(func() error {
		if err := build(); err != nil {
			return err
		}
		return l.weights().Fill(l.variables, l.ignored)
	})
	if err = cmp.Or(l.failure, panicked, err); err != nil {
		return err
	}
	// These are all that is allocated, so they wait until the weights are known to fit.
	for _, compute := range l.afterFill {
		if err := compute(); err != nil {
			return err
		}
	}
	return nil
}

// ignored reports whether a tensor in the store needs no variable.
func (l *Loader) ignored(name string) bool {
	return l.quantized[name] != nil || l.variables[name] == nil && slices.ContainsFunc(l.skipped, func(skipped string) bool {
		return strings.HasPrefix(name+".", skipped+".") || strings.HasPrefix(name+".", l.storedPrefix+skipped+".")
	})
}

func (l *Loader) must(err error) {
	if err == nil && l.done {
		err = errors.New("it is used after its architecture's Load has returned")
	}
	if err != nil {
		l.failure = err
		failf("Loader", "%w", err)
	}
}

// weights returns the store, which it opens the first time.
func (l *Loader) weights() weightStore {
	if l.must(nil); l.store == nil {
		store, err := l.open()
		l.must(err)
		l.store = store
		for _, prefix := range []string{l.formerPrefix, l.prefix} {
			if slices.ContainsFunc(store.Names(), func(name string) bool { return strings.HasPrefix(name, prefix) }) {
				l.storedPrefix = prefix
			}
		}
	}
	return l.store
}

// stored returns what the store calls one of the decoder's tensors.
func (l *Loader) stored(name string) string {
	l.weights()
	return l.storedPrefix + name
}

func (l *Loader) has(stored string) bool {
	_, err := l.weights().Info(stored)
	return err == nil
}

// dtype returns the type of a tensor's variable.
func (l *Loader) dtype(stored string) tensor.DType {
	if info, err := l.weights().Info(stored); err == nil && info.DType.IsFloat() && !l.float32 {
		return info.DType
	}
	return tensor.Float32
}

// variable returns the one variable for a tensor. It takes no memory.
func (l *Loader) variable(stored string, dt tensor.DType, dims ...int) *tensor.Variable {
	if l.files.trainable {
		return l.variableBy(tensor.NewParam, stored, dt, dims...)
	}
	return l.variableBy(tensor.NewVariable, stored, dt, dims...)
}

func (l *Loader) variableBy(create func(*tensor.Tensor) *tensor.Variable, stored string, dt tensor.DType, dims ...int) *tensor.Variable {
	switch v := l.variables[stored]; {
	case v != nil && slices.Equal(v.Shape(), dims):
		return v
	case v != nil:
		l.must(fmt.Errorf("the architecture asks for %s as both %v and %v", stored, v.Shape(), dims))
	case slices.ContainsFunc(dims, func(size int) bool { return size < 1 }):
		l.must(fmt.Errorf("%s gives %s the shape %v, whose sizes must be positive", setting.ConfigFile, stored, dims))
	case len(l.variables) == maxTensors:
		l.must(fmt.Errorf("%s gives the model over %d tensors", setting.ConfigFile, maxTensors))
	}
	v, err := tensor.Try(func() *tensor.Variable { return create(tensor.Full(dt, 0, dims...)) })
	if err != nil {
		l.must(fmt.Errorf("%s makes %s too large: %w", setting.ConfigFile, stored, errors.Unwrap(err)))
	}
	l.variables[stored] = v
	return v
}

// matrix returns a large weight in the form that it is stored in; the other result is nil.
func (l *Loader) matrix(stored string, dt tensor.DType, rows, columns int) (*tensor.Variable, *nn.Quantized) {
	q, err := l.weights().Quantized(stored)
	if l.must(err); q == nil {
		return l.variable(stored, dt, rows, columns), nil
	}
	if l.files.trainable {
		l.must(fmt.Errorf("%s is stored quantised, and so cannot be trained; load a model of floats, or train an adapter", stored))
	}
	if want := []int{rows, columns}; !slices.Equal(q.Shape(), want) {
		l.must(fmt.Errorf("%s is %v in the file and %v in the model", stored, q.Shape(), want))
	}
	l.quantized[stored] = q
	return nil, q
}

// Config decodes the model's config.json into a struct, as [encoding/json.Unmarshal]
// does. A field that the file lacks stays as it is, so set the defaults first.
func (l *Loader) Config(into any) error { return l.config.decode(into) }

// Skip lets the model have tensors, or whole layers, that are not used.
func (l *Loader) Skip(names ...string) { l.skipped = append(l.skipped, names...) }

// Variable returns a tensor, in its stored precision unless [Float32] is set, so
// cast its value. It is never quantised or adapted.
func (l *Loader) Variable(name string, dims ...int) *tensor.Variable {
	stored := l.stored(name)
	return l.variable(stored, l.dtype(stored), dims...)
}

// Linear returns the layer with name.weight [out, in] and perhaps name.bias.
func (l *Loader) Linear(name string, in, out int, biased bool) *Projection {
	return l.linear(l.prefix+name, l.stored(name), in, out, biased)
}

// linear is Linear for a layer that need not have the prefix. It is given the full name, and the one in the store.
func (l *Loader) linear(name, stored string, in, out int, biased bool) *Projection {
	p, weight, bias := &Projection{Name: name}, stored+".weight", stored+".bias"
	p.Weight, p.Quantized = l.matrix(weight, l.dtype(weight), out, in)
	if biased {
		p.Bias = l.variable(bias, l.dtype(bias), out)
	}
	return p
}

// Embedding returns the table name.weight [ids, width].
func (l *Loader) Embedding(name string, ids, width int) *nn.Embedding {
	e, stored := new(nn.Embedding), l.stored(name+".weight")
	e.Weight, e.Quantized = l.matrix(stored, l.dtype(stored), ids, width)
	return e
}

// Vocabulary returns the token embedding name.weight, and the output layer
// lm_head.weight, which has no prefix. If they are tied they share one weight,
// which may be stored under either name. As in transformers, a file that has a
// different weight for each outranks a configuration that ties them.
func (l *Loader) Vocabulary(name string, ids, width int, tied bool) (*nn.Embedding, *Projection) {
	table, head := l.stored(name+".weight"), "lm_head.weight"
	switch {
	case !tied:
	case !l.has(table) && l.has(head):
		table = head
	case !l.has(head) || l.weights().Identical(table, head):
		l.Skip(head)
		head = table
	}
	matrix := func(stored string) (*tensor.Variable, *nn.Quantized) {
		dt := l.dtype(stored)
		if l.float16Vocabulary && dt != tensor.BFloat16 {
			dt = tensor.Float16
		}
		return l.matrix(stored, dt, ids, width)
	}
	output := &Projection{Name: "lm_head"}
	output.Weight, output.Quantized = matrix(head)
	tokens := &nn.Embedding{Weight: output.Weight, Quantized: output.Quantized}
	if table != head {
		tokens.Weight, tokens.Quantized = matrix(table)
	}
	return tokens, output
}

// LayerNorm returns the norm with name.weight and name.bias.
func (l *Loader) LayerNorm(name string, width int, epsilon float64) *nn.LayerNorm {
	weight, bias := name+".weight", name+".bias"
	if l.has(l.stored(name + ".gamma")) { // as in the first BERTs
		weight, bias = name+".gamma", name+".beta"
	}
	return &nn.LayerNorm{Weight: l.Variable(weight, width), Bias: l.Variable(bias, width), Epsilon: epsilon}
}

// RMSNorm returns the norm with name.weight.
func (l *Loader) RMSNorm(name string, width int, epsilon float64) *nn.RMSNorm {
	return &nn.RMSNorm{Weight: l.Variable(name+".weight", width), Epsilon: epsilon}
}
