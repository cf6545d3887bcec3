package onnx

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"

	"github.com/reprise/reprise/internal/atomicfile"
	"github.com/reprise/reprise/internal/hub"
	"github.com/reprise/reprise/onnx/internal/model"
	"github.com/reprise/reprise/onnx/internal/run"
	"github.com/reprise/reprise/tensor"
)

// LoadOption is a setting of [Load].
type LoadOption func(*loadOptions)

type loadOptions struct {
	run      run.Options
	progress func(hub.Progress)
}

// Float32 computes in float32 wherever the file says float64, inputs and outputs included.
// Without it, such a model is refused.
func Float32() LoadOption { return func(o *loadOptions) { o.run.Float32 = true } }

// Trainable makes parameters of the float initializers whose names it accepts, for nn.Params to find.
// Those that a shape depends on, and a batch norm's mean and variance, are never trained.
// Loading fails if that leaves none.
//
// PyTorch's exporter renames the matrices of linear layers, as in "onnx::MatMul_862", so a layer's own name
// matches only its bias. [Inspect] gives the node that uses each weight, which is named after its layer.
func Trainable(accept func(name string) bool) LoadOption {
	return func(o *loadOptions) { o.run.Trainable = accept }
}

// Progress has report called as each file downloads, with its name and its bytes.
// The total is −1 while it is unknown, and equals done in a file's last call.
func Progress(report func(file string, done, total int64)) LoadOption {
	return func(o *loadOptions) { o.progress = func(p hub.Progress) { report(p.File, p.Done, p.Total) } }
}

// Load reads a model from a file, a folder, or a repository on the Hugging Face hub. A colon picks a file in
// either of those, as in "Xenova/all-MiniLM-L6-v2:onnx/model_quantized.onnx". Without one, that is
// model.onnx, onnx/model.onnx, or the only ONNX file.
//
// External data must be inside the file's folder. Weights go from the files to the device at their first use,
// which fails if a file was written to meanwhile. If anything is not supported, the error is an [*UnsupportedError].
func Load(ctx context.Context, name string, opts ...LoadOption) (*Model, error) {
	return load(ctx, name, opts, func(o loadOptions) (fs.File, model.Folder, error) {
		file, folder, err := find(ctx, name, o.progress)
		if err != nil {
			return nil, nil, err
		}
		f, err := atomicfile.Open(file)
		return f, folder, err
	})
}

// LoadFS is [Load], for a file of a file system such as an embed.FS. Files that are not on disk are copied into memory.
func LoadFS(ctx context.Context, fsys fs.FS, name string, opts ...LoadOption) (*Model, error) {
	return load(ctx, name, opts, func(loadOptions) (fs.File, model.Folder, error) {
		f, err := fsys.Open(name)
		return f, model.InFS(fsys, path.Dir(name)), err
	})
}

func load(ctx context.Context, name string, opts []LoadOption, open func(loadOptions) (fs.File, model.Folder, error)) (m *Model, err error) {
	var o loadOptions
	for _, opt := range opts {
		opt(&o)
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	f, folder, err := open(o)
	if err == nil {
		m, err = read(f, folder, o)
	}
	if err != nil {
		return nil, fmt.Errorf("load %s: %w", name, err)
	}
	return m, nil
}

// read takes over an open file.
func read(f fs.File, folder model.Folder, o loadOptions) (_ *Model, err error) {
	file, err := model.Map(f)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			file.Close()
		}
	}()
	parsed, err := model.Parse(file)
	if err != nil {
		return nil, err
	}
	if err := parsed.Attach(folder); err != nil {
		return nil, err
	}
	program, err := run.Load(parsed, o.run)
	if err != nil {
		return nil, err
	}
	if program.Problems != nil {
		return nil, unsupported(program.Problems)
	}
	if o.run.Trainable != nil && !slices.ContainsFunc(slices.Collect(maps.Values(program.Variables)), (*tensor.Variable).Trainable) {
		names := slices.Sorted(maps.Keys(program.Variables))
		return nil, fmt.Errorf("the option Trainable picks no weight that can be trained; the model's include %q, and reprise inspect lists all", names[:min(len(names), 8)])
	}
	return newModel(parsed, program)
}
