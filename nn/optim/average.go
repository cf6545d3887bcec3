package optim

import (
	"cmp"

	"github.com/reprise/reprise/internal/trace"
	"github.com/reprise/reprise/internal/tree"
	"github.com/reprise/reprise/tensor"
)

// Average is an exponential moving average of a model's parameters. Its fields are
// exported so that it can be saved with the training state; they must not be replaced.
type Average[M any] struct {
	// Model is a copy of the model, whose parameters are the averages. It shares the
	// variables that are not trainable, such as a batch norm's statistics.
	Model M

	// Wide has the average of each 16-bit parameter in float32, and nil for the
	// others. In 16 bits, so small a move would be rounded away.
	Wide []*tensor.Variable

	Updates *tensor.Variable // the int32 count of the steps that are in the average
	Steps   *tensor.Variable // the optimizer's Steps at the last of them

	// These belong to the model and the optimizer, and to Model.
	Params   []*tensor.Variable `nn:"-"`
	Clock    *tensor.Variable   `nn:"-"` // the optimizer's Steps
	Averages []*tensor.Variable `nn:"-"`

	decay float64
}

// NewAverage returns the average of a model that opt trains. The decay, such as 0.999,
// is the share of the average that each step keeps. As in PyTorch, the first keeps none.
func NewAverage[M any](model M, opt *Optimizer, decay float64) *Average[M] {
	const op = "NewAverage"
	require(opt != nil, op, "the optimizer is nil; give the one that trains the model")
	require(decay >= 0 && decay <= 1, op, "the decay is %v; it must be from 0 to 1", decay)
	load := func(v *tensor.Variable) *tensor.Tensor {
		value, err := v.Load()
		trace.Must(op, err)
		return value
	}
	a := &Average[M]{Model: model, Updates: counter(), Steps: tensor.NewVariable(load(opt.Steps)), Clock: opt.Steps, decay: decay}
	originals, err := tree.Variables(model)
	trace.Must(op, err)
	tree.Clone(&a.Model, func(v *tensor.Variable) *tensor.Variable {
		if !v.Trainable() {
			return v
		}
		return spreadLike(op, tensor.NewParam(load(v)), v)
	})
	copies, err := tree.Variables(a.Model)
	trace.Must(op, err)
	for i, p := range originals {
		if !p.Variable.Trainable() {
			continue
		}
		require(copies[i].Variable != p.Variable, op, "the parameter %s is behind an embedded pointer whose type is not exported; "+
			"embed the struct itself, or give the field a name", p.Path)
		var wide *tensor.Variable
		if p.Variable.DType() != tensor.Float32 {
			wide = spreadLike(op, tensor.NewVariable(load(p.Variable).Cast(tensor.Float32)), p.Variable)
		}
		a.Params, a.Averages, a.Wide = append(a.Params, p.Variable), append(a.Averages, copies[i].Variable), append(a.Wide, wide)
	}
	require(len(a.Params) > 0, op, "the model has no parameters; a model's are made by tensor.NewParam")
	return a
}

// Update moves the averages towards the parameters. Call it after each step, in the same
// function or another. It changes nothing unless the optimizer has updated since the last call,
// so a step that only accumulated, or was skipped for an overflow, does not count.
func (a *Average[M]) Update(s *tensor.Scope) {
	steps, updates := a.Clock.Get(s), a.Updates.Get(s)
	due, first := steps.NotEqual(a.Steps.Get(s)), isZero(updates)
	a.Steps.Set(s, steps)
	a.Updates.Set(s, updates.Add(due.Cast(tensor.Int32)))
	for i, p := range a.Params {
		kept := cmp.Or(a.Wide[i], a.Averages[i])
		old, value := peek(s, kept), peek(s, p).Cast(tensor.Float32)
		next := tensor.Where(due, tensor.Where(first, value, old.Add(value.Sub(old).Scale(1-a.decay))), old)
		if kept.Set(s, next); a.Wide[i] != nil {
			a.Averages[i].Set(s, next.Cast(p.DType()))
		}
	}
}
