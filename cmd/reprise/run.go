package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/reprise/reprise/inspect"
	"github.com/reprise/reprise/internal/atomicfile"
	"github.com/reprise/reprise/nn/weights"
	"github.com/reprise/reprise/onnx"
	"github.com/reprise/reprise/tensor"
)

type runCommand struct {
	Model   string `required:"" placeholder:"MODEL" help:"An ONNX file, a folder, or a name on the Hugging Face hub: OWNER/NAME, or OWNER/NAME:PATH for one of its files."`
	Input   string `placeholder:"FILE" help:"A safetensors file with the model's inputs, by name. A model that has none needs none."`
	Output  string `required:"" placeholder:"FILE" help:"The safetensors file to write the outputs to."`
	Float32 bool   `name:"float32" help:"Use float32 wherever the model has float64, its outputs included."`
}

// ranModel is the result.
type ranModel struct {
	Device  string           `json:"device"`
	Output  string           `json:"output"`
	Outputs []inspect.Tensor `json:"outputs"`
}

func (r ranModel) String() string {
	lines := []string{fmt.Sprintf("Wrote %s, computed on %s:", r.Output, r.Device)}
	for _, t := range r.Outputs {
		lines = append(lines, fmt.Sprintf("  %q %s%v", t.Name, t.DType, t.Shape))
	}
	return strings.Join(lines, "\n")
}

// MarshalJSON is as that of inspected.
func (r ranModel) MarshalJSON() ([]byte, error) {
	type plain ranModel
	return harmlessJSON(plain(r))
}

func (r *runCommand) Run(ctx context.Context, c *console) (err error) {
	defer func() { err = harmlessError(err) }()
	if err := r.checkOutput(); err != nil {
		return err
	}
	inputs, err := await(ctx, r.readInputs)
	if err != nil {
		return err
	}
	model, err := r.load(ctx, c)
	if err != nil {
		return err
	}
	if r.Input == "" && len(model.Inputs()) > 0 {
		return fmt.Errorf("the model takes %q; give them in a safetensors file, with --input", model.Inputs())
	}
	eng, err := c.open()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, eng.Close()) }()
	outputs, err := onnx.NewSession(eng, model).Run(ctx, inputs)
	if err != nil {
		return err
	}
	result := ranModel{Device: eng.Device().Spec, Output: r.Output}
	variables, err := tensor.Try(func() map[string]*tensor.Variable {
		all := make(map[string]*tensor.Variable)
		for _, v := range model.Outputs() {
			t := outputs[v.Name]
			all[v.Name], result.Outputs = tensor.NewVariable(t), append(result.Outputs, inspect.NewTensor(v.Name, t.DType().String(), t.Shape()))
		}
		return all
	})
	if err != nil {
		return err
	}
	if err := weights.Save(r.Output, variables); err != nil {
		return err
	}
	return c.print(result)
}

// checkOutput fails before the work if its result could not be written, or would replace what it is computed from.
func (r *runCommand) checkOutput() error {
	if old, err := os.Stat(r.Output); err == nil {
		for _, source := range []string{r.Model, r.Input} {
			if info, err := os.Stat(source); err == nil && os.SameFile(old, info) {
				return fmt.Errorf("--output would replace %s; name another file", source)
			}
		}
	}
	return atomicfile.Check(r.Output)
}

func (r *runCommand) load(ctx context.Context, c *console) (*onnx.Model, error) {
	d := downloads{byteBar: byteBar{out: c.stderr}}
	defer d.close()
	opts := []onnx.LoadOption{onnx.Progress(d.report)}
	if r.Float32 {
		opts = append(opts, onnx.Float32())
	}
	model, err := onnx.Load(ctx, r.Model, opts...)
	if errors.Is(err, errors.ErrUnsupported) && strings.Contains(err.Error(), "the option Float32") {
		return nil, fmt.Errorf("%w\nthat option is --float32", err)
	}
	return model, err
}

func (r *runCommand) readInputs() (onnx.Tensors, error) {
	inputs := make(onnx.Tensors)
	if r.Input == "" {
		return inputs, nil
	}
	stored, err := weights.Inspect(r.Input)
	if err != nil {
		return nil, err
	}
	file, err := weights.Open(r.Input)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	for _, t := range stored.Tensors {
		if t.DType == "F64" && r.Float32 {
			inputs[t.Name], err = narrowed(file, t)
		} else {
			inputs[t.Name], err = file.Tensor(t.Name)
		}
		if err != nil && t.DType == "F64" && !r.Float32 {
			return nil, fmt.Errorf("input %q is float64; pass --float32 to compute in float32", t.Name)
		} else if err != nil {
			return nil, err
		}
	}
	return inputs, nil
}

// narrowed reads a float64 tensor as float32.
func narrowed(file *weights.File, t inspect.Tensor) (*tensor.Tensor, error) {
	shape := make([]int, len(t.Shape))
	for i, size := range t.Shape {
		shape[i] = int(size)
	}
	v := tensor.NewVariable(tensor.Zeros(shape...))
	others := weights.Ignore(func(name string) bool { return name != t.Name })
	if err := file.Load(map[string]*tensor.Variable{t.Name: v}, weights.Convert(), others); err != nil {
		return nil, err
	}
	return v.Load()
}
