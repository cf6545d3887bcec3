package tensor

import (
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/autodiff"
	"github.com/reprise/reprise/internal/trace"
)

// Grad returns the gradient of loss, a float tensor of one element, by each of
// wrt. It is nil where loss does not depend on that tensor. A gradient is a
// tensor like any other, so it has gradients too, to any order.
//
// Each of wrt must be the very tensor that loss was computed from, and not a
// view of it that is made afterwards. Where each row of y depends only on that
// row of x, Grad(y.Sum(), x) has every row's own derivative.
func Grad(loss *Tensor, wrt ...*Tensor) []*Tensor {
	o := begin("Grad", append([]*Tensor{loss}, wrt...)...)
	by := make([][]*ir.Node, len(wrt))
	for i := range by {
		by[i] = o.In[i+1 : i+2]
	}
	return o.gradients(by)
}

// Grad is as the function [Grad], by variables: each gradient is the sum over
// every Get of that variable in this call. Under engine.MixedPrecision it also
// looks after the loss scale.
func (s *Scope) Grad(loss *Tensor, wrt ...*Variable) []*Tensor {
	o := s.begin("Grad", loss)
	if scale := o.Body().LossScale(); scale != nil {
		o.Floats(o.x)
		return s.scaledGrad((*Variable)(scale), loss, wrt)
	}
	return s.made(s.grad(loss, wrt))
}

// made hands gradients to the optimizer that is going to send them, if there is one.
func (s *Scope) made(grads []*Tensor) []*Tensor {
	if r := s.state().Body().Reduction(); r != nil {
		sent := states(grads)
		r.Made(sent)
		for i, g := range sent {
			grads[i] = (*Tensor)(g)
		}
	}
	return grads
}

func (s *Scope) grad(loss *Tensor, wrt []*Variable) []*Tensor {
	o := s.begin("Grad", loss)
	by := make([][]*ir.Node, len(wrt))
	for i, v := range wrt {
		by[i] = s.state().GradientBy(v.state("Grad"))
	}
	return o.gradients(by)
}

// gradients differentiates the first operand by each group of nodes.
func (o op) gradients(by [][]*ir.Node) []*Tensor {
	loss := o.x
	o.In = o.In[:1]
	o.Floats(loss)
	if loss.Len() != 1 {
		o.Failf("the loss must have one element; reduce it with Sum or Mean")
	}
	grads := make([]*Tensor, len(by))
	for i, g := range o.Body().Gradient(loss, by, applyRule) {
		if g != nil {
			grads[i] = o.end(g)
		}
	}
	return grads
}

// StopGrad returns t's value, through which no gradient flows.
func (t *Tensor) StopGrad() *Tensor {
	o := begin("StopGrad", t)
	return o.end(o.x.Mark(ir.Stop))
}

// Detach is as StopGrad, but a free tensor is evaluated now, and lets go at once
// of the tensors that it was computed from.
func (t *Tensor) Detach() *Tensor {
	trace.Must("Detach", t.state().Usable())
	if t.state().Body() != nil {
		return t.StopGrad()
	}
	b, err := t.state().Value()
	trace.Must("Detach", err)
	return (*Tensor)(trace.FromBlob(t.node().DType, t.node().Shape, b))
}

// GradRule returns the gradient of each input of a [WithGrad], or nil for none,
// given that of its result, out. It must use its arguments rather than tensors
// that it closes over: under a checkpoint they are recomputed ones.
type GradRule func(grad, out *Tensor, inputs []*Tensor) []*Tensor

// WithGrad returns value, as a function of inputs whose gradient is rule's. How
// value was computed no longer matters to any gradient.
func WithGrad(value *Tensor, rule GradRule, inputs ...*Tensor) *Tensor {
	o := begin("WithGrad", append([]*Tensor{value}, inputs...)...)
	if rule == nil {
		o.Failf("the rule is nil; StopGrad gives no gradient")
	}
	half := o.Body().HalfMatMuls()
	n := ir.NewCustom(o.In, GradRule(func(grad, out *Tensor, inputs []*Tensor) []*Tensor {
		// Whichever function takes the gradient, the rule has this one's precision.
		defer grad.state().Body().WithHalfMatMuls(half)()
		return rule(grad, out, inputs)
	}))
	return o.end(n)
}

// applyCustomRule is applyRule for a node that WithGrad made.
func applyCustomRule(body *trace.Body, step autodiff.Step, d derivative) {
	grads := d.node.Rule().(GradRule)(d.g, d.out, d.in)
	if len(grads) != len(d.in) {
		trace.Failf("WithGrad", "the rule returned %d gradients for %d inputs", len(grads), len(d.in))
	}
	for i, in := range d.node.In[1:] {
		if grads[i] == nil {
			continue
		}
		g, err := grads[i].state().Operand(body)
		trace.Must("WithGrad", err)
		if g.DType != in.DType || !g.Shape.Equal(in.Shape) {
			trace.Failf("WithGrad", "the rule returned %v%v for input %d, which is %v%v", g.DType, g.Shape, i, in.DType, in.Shape)
		}
		step.Add(in, g)
	}
}
