package nn

import (
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/trace"
	"github.com/reprise/reprise/tensor"
)

// op is a layer or a loss being recorded. Its errors name it and its operands.
type op struct{ trace.Op }

func begin(name string, operands ...*tensor.Tensor) op {
	states := make([]*trace.Tensor, len(operands))
	for i, t := range operands {
		states[i] = (*trace.Tensor)(t)
	}
	return op{trace.Begin(name, states...)}
}

// beginLayer starts an op of a float input.
func beginLayer(name string, x *tensor.Tensor) op {
	o := begin(name, x)
	o.Floats(o.In[0])
	return o
}

func (o op) end(n *ir.Node) *tensor.Tensor { return (*tensor.Tensor)(o.End(n)) }

// shape returns the shape of a field that must hold a variable of some rank.
func (o op) shape(field string, v *tensor.Variable, rank int) []int {
	if v == nil {
		o.Failf("its %s is nil; make the layer with its constructor, or load its weights first", field)
	}
	if len(v.Shape()) != rank {
		o.Failf("its %s is %v, and must have %d axes", field, v.Shape(), rank)
	}
	return v.Shape()
}

// value returns the value of a field that may be nil.
func value(s *tensor.Scope, v *tensor.Variable) *tensor.Tensor {
	if v == nil {
		return nil
	}
	return v.Get(s)
}

// vector returns t, which must have an element for each of x's along an axis, in
// x's type and in the shape that broadcasts along that axis.
func (o op) vector(what string, t, x *tensor.Tensor, axis int) *tensor.Tensor {
	switch {
	case t.Rank() != 1:
		o.Failf("its %s is %v, and must have one axis", what, t.Shape())
	case t.Len() != x.Dim(axis):
		o.Failf("its %s is for %d features, not %d", what, t.Len(), x.Dim(axis))
	}
	return t.Cast(x.DType()).Reshape(slices.Repeat(ir.Shape{1}, x.Rank()).With(axis, t.Len())...)
}

// addBias adds a bias, if there is one, along an axis of x.
func (o op) addBias(x, bias *tensor.Tensor, axis int) *tensor.Tensor {
	if bias == nil {
		return x
	}
	return x.Add(o.vector("Bias", bias, x, axis))
}

// configured returns settings with options applied.
func configured[S any, O ~func(*S)](settings S, opts []O) S {
	for _, opt := range opts {
		opt(&settings)
	}
	return settings
}

// stored returns x, written to memory in its own layout by a kernel that its
// readers do not join. That is for an x whose indexing would slow them all down.
func stored(x *tensor.Tensor) *tensor.Tensor {
	o := begin("stored", x)
	return o.end(o.In[0].Mark(ir.Fence))
}
