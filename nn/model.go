package nn

import (
	"iter"

	"github.com/reprise/reprise/internal/exec"
	"github.com/reprise/reprise/internal/trace"
	"github.com/reprise/reprise/internal/tree"
	"github.com/reprise/reprise/tensor"
)

// Variables yields each variable of a model or an optimizer once, under the
// first path that leads to it, such as "Blocks.0.Attn.Weight". It looks through
// structs, slices, arrays, maps, pointers and interfaces: fields in their order,
// and a map's entries in the order of their keys.
//
// A tag such as `nn:"q_proj"` stands for its field's name, and a field tagged
// `nn:"-"` is left out. A variable behind any other field that is not exported
// is an error.
func Variables(model any) iter.Seq2[string, *tensor.Variable] {
	found := find("Variables", model)
	return func(yield func(string, *tensor.Variable) bool) {
		for _, v := range found {
			if !yield(v.Path, v.Variable) {
				return
			}
		}
	}
}

// Params returns the trainable ones of a model's [Variables], in that order.
func Params(model any) []*tensor.Variable {
	var params []*tensor.Variable
	for _, v := range find("Params", model) {
		if v.Variable.Trainable() {
			params = append(params, v.Variable)
		}
	}
	return params
}

func find(name string, model any) []tree.Named {
	found, err := tree.Variables(model)
	trace.Must(name, err)
	return found
}

// Clone returns a deep copy of a model, whose variables have the same values
// and belong to no engine yet. What the model shares, such as tied weights, the
// copy shares too; so an optimizer that is cloned in one struct with its model
// trains the copy. Unexported fields are copied as an assignment copies them.
//
// The values are those of one moment, even while another goroutine trains.
func Clone[M any](model M) (M, error) {
	return tensor.Try(func() M {
		originals := make(map[*tensor.Variable]bool)
		var all []*exec.Variable
		for _, v := range find("Clone", model) {
			originals[v.Variable], all = true, append(all, (*exec.Variable)(v.Variable))
		}
		trace.Must("Clone", trace.Read(all, func(r *exec.Reader) error {
			tree.Clone(&model, func(v *tensor.Variable) *tensor.Variable { return cloneVariable(r, v) })
			return nil
		}))
		for _, v := range find("Clone", model) {
			if originals[v.Variable] { // reflection can read through such a pointer, but not replace it
				trace.Failf("Clone", "the variable %s is behind an embedded pointer whose type is not exported; "+
					"embed the struct itself, or give the field a name", v.Path)
			}
		}
		return model
	})
}

func cloneVariable(r *exec.Reader, v *tensor.Variable) *tensor.Variable {
	value, err := trace.Snapshot(r, (*exec.Variable)(v))
	trace.Must("Clone", err)
	clone, err := trace.NewVariable(value, v.Trainable())
	trace.Must("Clone", err)
	trace.Must("Clone", clone.SpreadAs((*exec.Variable)(v).Spread()))
	return (*tensor.Variable)(clone)
}
