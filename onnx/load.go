package onnx

import (
	"context"
	"fmt"
	"io/fs"
	"os"

	"github.com/reprise/reprise/onnx/internal/model"
	"github.com/reprise/reprise/onnx/internal/run"
)

// LoadOption is a setting of [Load].
type LoadOption func(*loadOptions)

type loadOptions struct{ run run.Options }

// Float32 computes in float32 wherever the file says float64, inputs and outputs included.
// Without it, such a model is refused.
func Float32() LoadOption { return func(o *loadOptions) { o.run.Float32 = true } }

// Trainable makes parameters of the float initializers whose names it accepts, but for those that a shape depends on.
func Trainable(accept func(name string) bool) LoadOption {
	return func(o *loadOptions) { o.run.Trainable = accept }
}

// Load reads a model from a file. Its weights go from there to the device at their first use, so
// the file must not be written to meanwhile. If anything in it is not supported, the error is an [*UnsupportedError].
func Load(ctx context.Context, path string, opts ...LoadOption) (*Model, error) {
	return load(ctx, path, func(name string) (fs.File, error) { return os.Open(name) }, opts)
}

// LoadFS is [Load], for a file system such as an embed.FS.
func LoadFS(ctx context.Context, fsys fs.FS, name string, opts ...LoadOption) (*Model, error) {
	return load(ctx, name, fsys.Open, opts)
}

func load(ctx context.Context, name string, open func(string) (fs.File, error), opts []LoadOption) (*Model, error) {
	var o loadOptions
	for _, opt := range opts {
		opt(&o)
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	f, err := open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	m, err := read(f, o)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return m, nil
}

func read(f fs.File, o loadOptions) (*Model, error) {
	file, err := model.Map(f)
	if err != nil {
		return nil, err
	}
	parsed, err := model.Parse(file)
	if err != nil {
		return nil, err
	}
	program, err := run.Load(parsed, o.run)
	if err != nil {
		return nil, err
	}
	if program.Problems != nil {
		return nil, unsupported(program.Problems)
	}
	return newModel(program)
}
