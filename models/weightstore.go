package models

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"path"
	"strings"

	"github.com/reprise/reprise/internal/exec"
	"github.com/reprise/reprise/internal/hub"
	"github.com/reprise/reprise/internal/trace"
	"github.com/reprise/reprise/nn"
	"github.com/reprise/reprise/nn/weights"
	"github.com/reprise/reprise/tensor"
)

// A weightStore is a model's weights in some file format, under the names and in
// the layouts that transformers has. Architectures reach it only through a
// [Loader], so none of them depends on the format.
type weightStore interface {
	Names() []string

	// Info describes a tensor. It fails if there is none of that name.
	Info(name string) (weights.Info, error)

	// Quantized returns a matrix that is stored quantised, and nil for any other name.
	Quantized(name string) (*nn.Quantized, error)

	// Identical reports whether two tensors have the same type, shape and bytes.
	Identical(a, b string) bool

	// Fill gives variables the values of their names, converted to their types. It
	// fails if a tensor is missing or misshapen, or is left over and not ignored.
	Fill(variables map[string]*tensor.Variable, ignored func(name string) bool) error

	// Close gives up the file. What was read from it stays valid.
	Close() error
}

// safetensors is the weightStore of one safetensors file, or of its shards.
type safetensors struct{ *weights.File }

func (safetensors) Quantized(string) (*nn.Quantized, error) { return nil, nil }

// Identical compares hashes, so as to hold neither tensor in memory. One that cannot
// be read is left for Fill to report.
func (f safetensors) Identical(a, b string) bool {
	seed := maphash.MakeSeed()
	sum := func(name string) (uint64, error) {
		v, err := f.Variable(name)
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

func (f safetensors) Fill(variables map[string]*tensor.Variable, ignored func(string) bool) error {
	return f.Load(variables, weights.Convert(), weights.Ignore(ignored))
}

// openWeights downloads and opens the weights.
func (files *modelFiles) openWeights(ctx context.Context) (weightStore, error) {
	if files.gguf != nil {
		return files.gguf, nil
	}
	found, err := files.fetchWeights(ctx)
	if err != nil {
		return nil, err
	}
	file, err := weights.Open(found)
	if err != nil {
		return nil, err
	}
	return safetensors{file}, nil
}

// fetchWeights returns the path of the weights, or of the index of their shards.
func (files *modelFiles) fetchWeights(ctx context.Context) (string, error) {
	file, err := files.repo.File(ctx, cmp.Or(files.config.Weights, "model.safetensors"))
	if noFile := err; errors.Is(noFile, hub.ErrAbsent) && files.config.Weights == "" {
		if file, err = files.repo.File(ctx, "model.safetensors.index.json"); errors.Is(err, hub.ErrAbsent) {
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
		if _, err := files.repo.File(ctx, path.Join(path.Dir(files.config.Weights), shard)); err != nil {
			return "", err
		}
	}
	return file, nil
}
