package onnx

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/reprise/reprise/internal/trace"
	"github.com/reprise/reprise/onnx/internal/model"
	"github.com/reprise/reprise/onnx/internal/ops"
	"github.com/reprise/reprise/onnx/internal/run"
	"github.com/reprise/reprise/tensor"
)

// Tensors is the inputs or the outputs of a model, by name.
type Tensors = map[string]*tensor.Tensor

// Model is a graph and its weights. Like any model, it belongs to the first engine that uses it.
type Model struct {
	// Weights has the initializers by name, but for small constants and quantised matrices. One may be
	// replaced by a variable of its type and shape; a Session keeps those that it was made with.
	Weights map[string]*tensor.Variable

	program         *run.Program `nn:"-"`
	file            *model.Model
	inputs, outputs []Value
}

// Value describes an input or an output.
type Value struct {
	Name  string
	DType tensor.DType
	Shape []Dim // nil if the file does not give even the rank
}

// Dim is the size of an axis.
type Dim struct {
	Size int    // −1 if it varies from call to call
	Name string // such as "batch"; it may be empty
}

// String returns v as in "tokens int64[batch 128]". An axis that varies and has no name is "?".
func (v Value) String() string {
	if v.Shape == nil {
		return fmt.Sprintf("%s %v[…]", v.Name, v.DType)
	}
	sizes := make([]string, len(v.Shape))
	for i, d := range v.Shape {
		if sizes[i] = cmp.Or(d.Name, "?"); d.Size >= 0 {
			sizes[i] = strconv.Itoa(d.Size)
		}
	}
	return fmt.Sprintf("%s %v[%s]", v.Name, v.DType, strings.Join(sizes, " "))
}

func (v Value) fits(t *tensor.Tensor) bool {
	return t.DType() == v.DType &&
		(v.Shape == nil || slices.EqualFunc(v.Shape, t.Shape(), func(d Dim, size int) bool { return d.Size < 0 || d.Size == size }))
}

func newModel(file *model.Model, p *run.Program) (m *Model, err error) {
	m = &Model{Weights: maps.Clone(p.Variables), program: p, file: file}
	if m.inputs, err = describe(p.Facts, p.Inputs); err != nil {
		return nil, err
	}
	if m.outputs, err = describe(p.Facts, p.Outputs); err != nil {
		return nil, err
	}
	return m, nil
}

func describe(facts *ops.Facts, declared []model.ValueInfo) ([]Value, error) {
	values := make([]Value, len(declared))
	for i, v := range declared {
		dt, err := facts.DType(v.Type.Elem)
		if err != nil {
			return nil, err
		}
		if values[i] = (Value{Name: v.Name, DType: dt}); v.Type.Shape != nil {
			values[i].Shape = make([]Dim, len(v.Type.Shape))
		}
		for axis, d := range v.Type.Shape {
			values[i].Shape[axis] = Dim{int(d.Size), d.Name}
		}
	}
	return values, nil
}

// Inputs describes what the model takes, in the file's order.
func (m *Model) Inputs() []Value { return cloneValues(m.inputs) }

// Outputs describes what the model gives, in the file's order.
func (m *Model) Outputs() []Value { return cloneValues(m.outputs) }

// Metadata returns the strings that the file has beside its graph.
func (m *Model) Metadata() map[string]string { return maps.Clone(m.file.Metadata) }

func cloneValues(values []Value) []Value {
	values = slices.Clone(values)
	for i := range values {
		values[i].Shape = slices.Clone(values[i].Shape)
	}
	return values
}

// Forward records the model's ops in a scope, and gradients flow through them. If the scope is
// being traced, a shape or a branch that depends on data is an error.
func (m *Model) Forward(s *tensor.Scope, inputs Tensors) Tensors {
	program, err := m.program.With(m.Weights)
	trace.Must("Forward", err)
	return m.within("Forward", inputs, func(args []ops.Value) []ops.Value { return program.Forward(s, args) })
}

// within runs the graph as an op, which panics with its errors.
func (m *Model) within(op string, inputs Tensors, graph func([]ops.Value) []ops.Value) Tensors {
	args, err := m.arguments(inputs)
	trace.Must(op, err)
	outputs, err := m.results(graph(args))
	trace.Must(op, err)
	return outputs
}

// arguments checks the inputs, and puts them in order.
func (m *Model) arguments(inputs Tensors) ([]ops.Value, error) {
	args := make([]ops.Value, len(m.inputs))
	for i, want := range m.inputs {
		t := inputs[want.Name]
		if t == nil {
			return nil, fmt.Errorf("input %q is missing; the model takes %q", want.Name, m.inputs)
		}
		if err := (*trace.Tensor)(t).Usable(); err != nil {
			return nil, fmt.Errorf("input %q: %w", want.Name, err)
		}
		if !want.fits(t) {
			return nil, fmt.Errorf("input %q is %v%v, but the model takes %q", want.Name, t.DType(), t.Shape(), want)
		}
		args[i] = ops.Of(t)
	}
	if len(inputs) > len(m.inputs) {
		for _, name := range slices.Sorted(maps.Keys(inputs)) {
			if m.Weights[name] != nil {
				return nil, fmt.Errorf("%q is a weight, not an input; to change it, store a value in Weights[%[1]q]", name)
			}
		}
		return nil, fmt.Errorf("the inputs are %q, but the model takes only %q", slices.Sorted(maps.Keys(inputs)), m.inputs)
	}
	return args, nil
}

// results names the outputs. Their declared shapes are often wrong, and so are not checked.
func (m *Model) results(values []ops.Value) (Tensors, error) {
	outputs := make(Tensors, len(values))
	for i, want := range m.outputs {
		if values[i].Kind != ops.Single {
			return nil, fmt.Errorf("output %q is not a tensor", want.Name)
		}
		if outputs[want.Name] = values[i].Tensor; values[i].Tensor.DType() != want.DType {
			return nil, fmt.Errorf("output %q is %v, but the file says %v", want.Name, values[i].Tensor.DType(), want.DType)
		}
	}
	return outputs, nil
}
