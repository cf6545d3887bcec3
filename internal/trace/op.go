package trace

import (
	"slices"
	"strings"

	"github.com/reprise/reprise/graph/ir"
)

// MaxRank is the most axes that a tensor may have.
const MaxRank = 16

// Op is a public op that is being recorded. Its methods check the user's
// arguments, and panic with a *tensor.Error that names the op and its operands.
type Op struct {
	In    []*ir.Node // the operands
	name  string
	body  *Body
	start int // the op's nodes have higher IDs; 0 if they get no site
}

// Begin starts an op, having checked that its operands can be used together.
func Begin(name string, operands ...*Tensor) Op {
	o := Op{name: name, In: make([]*ir.Node, len(operands))}
	for i, t := range operands {
		n, err := t.Operand(o.body)
		Must(name, err)
		if o.In[i] = n; t.body != nil {
			o.body = t.body
		}
	}
	return o.in(o.body)
}

// in returns o as an op of a body, which may be nil.
func (o Op) in(body *Body) Op {
	if o.body = body; body.notesSites() {
		o.start = ir.NextID()
	}
	return o
}

// Begin starts an op whose result belongs to s.
func (s *Scope) Begin(name string, operands ...*Tensor) Op {
	Must(name, s.Usable())
	o := Begin(name, operands...)
	if o.body != nil && o.body != s.body {
		Must(name, foreign("tensor"))
	}
	return o.in(s.body)
}

// Body returns the body that the result belongs to, or nil.
func (o Op) Body() *Body { return o.body }

// End returns the op's result.
func (o Op) End(n *ir.Node) *Tensor {
	o.Shape(n.Shape)
	o.noteSite(n)
	t := NewTensor(n, o.body)
	if o.body == nil {
		t.extend(o.In)
	}
	return t
}

// Failf panics with a *tensor.Error.
func (o Op) Failf(format string, args ...any) {
	const shown = 4
	var shapes []string
	for _, n := range o.In[:min(len(o.In), shown)] {
		shapes = append(shapes, n.Shape.String())
	}
	if len(o.In) > shown {
		shapes = append(shapes, "…")
	}
	between := ", "
	if o.name == "MatMul" {
		between = " × "
	}
	Failf(strings.TrimSpace(o.name+" "+strings.Join(shapes, between)), format, args...)
}

// Shape checks that a tensor can have a shape.
func (o Op) Shape(shape []int) {
	if len(shape) > MaxRank {
		o.Failf("%d axes are too many; the limit is %d", len(shape), MaxRank)
	}
	elements := 1
	for _, size := range shape {
		if size < 0 {
			o.Failf("the shape %v has a negative size", shape)
		}
		if size = max(size, 1); elements > ir.MaxElements/size {
			o.Failf("the shape %v is too large; the limit is %d elements, so work in parts", shape, ir.MaxElements)
		}
		elements *= size
	}
}

// Axis returns an axis of a tensor of some rank, counted from the start.
func (o Op) Axis(axis, rank int) int {
	switch {
	case rank == 0:
		o.Failf("a scalar has no axis %d", axis)
	case axis < -rank || axis >= rank:
		o.Failf("there is no axis %d; it must be from %d to %d", axis, -rank, rank-1)
	}
	return (axis + rank) % rank
}

// Axes is Axis for several, which must differ.
func (o Op) Axes(axes []int, rank int) []int {
	out := make([]int, len(axes))
	for i, axis := range axes {
		if out[i] = o.Axis(axis, rank); slices.Contains(out[:i], out[i]) {
			o.Failf("axis %d is given twice", out[i])
		}
	}
	return out
}

// Accepts checks that the op is defined on n's type, as the primitive like is.
func (o Op) Accepts(like ir.Op, n *ir.Node) {
	if like.Accepts(n.DType) {
		return
	}
	kind := "numbers"
	switch {
	case like == ir.Not:
		kind = "bools"
	case like.Accepts(ir.Bool):
		kind = "bools or integers"
	case !like.Accepts(ir.Float32):
		kind = "integers"
	case !like.Accepts(ir.Int32):
		kind = "floats"
	}
	o.Failf("it takes %s, not %v; convert with Cast", kind, n.DType)
}

// Floats checks that the nodes have one floating-point type.
func (o Op) Floats(nodes ...*ir.Node) {
	o.Accepts(ir.Exp, nodes[0])
	o.SameType(nodes...)
}

// SameType checks that the nodes have one type.
func (o Op) SameType(nodes ...*ir.Node) {
	for _, n := range nodes {
		if n.DType != nodes[0].DType {
			o.Failf("the types %v and %v differ; convert one with Cast", nodes[0].DType, n.DType)
		}
	}
}

// Common returns the shape that some shapes broadcast to.
func (o Op) Common(shapes ...ir.Shape) ir.Shape {
	common := shapes[0]
	for _, shape := range shapes[1:] {
		if shape.Equal(common) {
			continue
		}
		if len(shape) > len(common) {
			common, shape = shape, common
		}
		common = slices.Clone(common)
		for i, size := range shape {
			switch have := &common[len(common)-len(shape)+i]; {
			case *have == 1:
				*have = size
			case size != 1 && size != *have:
				o.Failf("sizes %d and %d do not broadcast; they must be equal, or one must be 1", min(size, *have), max(size, *have))
			}
		}
	}
	o.Shape(common)
	return common
}

// Expand returns n broadcast to a shape.
func (o Op) Expand(n *ir.Node, shape ir.Shape) *ir.Node {
	if !o.Common(shape, n.Shape).Equal(shape) {
		o.Failf("%v does not broadcast to %v", n.Shape, shape)
	}
	return n.Broadcast(shape)
}

// Index returns n as Int32 indices. The call will fail unless all are in
// [0, limit), with a message that calls one a what.
func (o Op) Index(n *ir.Node, what string, limit int) *ir.Node {
	if !n.DType.IsInt() {
		o.Failf("the %s must be an integer, not %v; convert it with Cast", what, n.DType)
	}
	if limit == 0 && n.Len() > 0 {
		o.Failf("every %s is out of range, since the axis is empty", what)
	}
	return n.Check(limit, o.checkSite(what)).Cast(ir.Int32)
}
