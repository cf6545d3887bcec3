package tensor

import (
	"fmt"
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/trace"
)

// Tensor is an immutable array with a known shape and type.
type Tensor trace.Tensor

// DType is the type of a tensor's elements.
type DType uint8

// The element types.
const (
	Float32  = DType(ir.Float32)
	Float16  = DType(ir.Float16)
	BFloat16 = DType(ir.BFloat16)
	Int32    = DType(ir.Int32)
	Int64    = DType(ir.Int64)
	Uint8    = DType(ir.Uint8)
	Bool     = DType(ir.Bool)
	Int8     = DType(ir.Int8)
	Int16    = DType(ir.Int16)
	Uint16   = DType(ir.Uint16)
	Uint32   = DType(ir.Uint32)
	Uint64   = DType(ir.Uint64)
)

// String returns the type's name, such as "float32".
func (d DType) String() string {
	if ir.DType(d) >= ir.NumDTypes {
		return fmt.Sprintf("DType(%d)", uint8(d))
	}
	return ir.DType(d).String()
}

// IsFloat reports whether d is a floating-point type.
func (d DType) IsFloat() bool { return ir.DType(d).IsFloat() }

// IsInt reports whether d is an integer type, signed or not. Bool is not one.
func (d DType) IsInt() bool { return ir.DType(d) < ir.NumDTypes && ir.DType(d).IsInt() }

// IsUnsigned reports whether d is an integer type without negative values.
func (d DType) IsUnsigned() bool { return ir.DType(d).IsUnsigned() }

// Size returns the bytes in one element.
func (d DType) Size() int { return ir.DType(d).Size() }

func (t *Tensor) state() *trace.Tensor { return (*trace.Tensor)(t) }

// node returns t's node, for its type and shape.
func (t *Tensor) node() *ir.Node { return t.nodeFor("Tensor") }

// nodeFor is node, with the name of the method to blame if t is nil.
func (t *Tensor) nodeFor(name string) *ir.Node {
	if t == nil || t.state().Node() == nil {
		trace.Must(name, t.state().Usable())
	}
	return t.state().Node()
}

// Shape returns the size of each axis.
func (t *Tensor) Shape() []int { return append([]int{}, t.nodeFor("Shape").Shape...) }

// Rank returns the number of axes.
func (t *Tensor) Rank() int { return len(t.nodeFor("Rank").Shape) }

// Len returns the number of elements.
func (t *Tensor) Len() int { return t.nodeFor("Len").Len() }

// Dim returns the size of an axis.
func (t *Tensor) Dim(axis int) int {
	shape := t.nodeFor("Dim").Shape
	if axis < -len(shape) || axis >= len(shape) {
		begin("Dim", t).axis(axis)
	}
	return shape[(axis+len(shape))%len(shape)]
}

// DType returns the type of the elements.
func (t *Tensor) DType() DType { return DType(t.nodeFor("DType").DType) }

// Release frees a result's device memory now, rather than when it is collected.
// The tensor cannot be used afterwards; those computed from it still can.
func (t *Tensor) Release() { t.state().Release() }

// op is an op being recorded. Its first operand is x.
type op struct {
	trace.Op
	x *ir.Node
}

func begin(name string, operands ...*Tensor) op {
	return started(trace.Begin(name, states(operands)...))
}

func started(o trace.Op) op {
	if len(o.In) == 0 {
		return op{Op: o}
	}
	return op{o, o.In[0]}
}

func states(tensors []*Tensor) []*trace.Tensor {
	out := make([]*trace.Tensor, len(tensors))
	for i, t := range tensors {
		out[i] = t.state()
	}
	return out
}

func (o op) end(n *ir.Node) *Tensor { return (*Tensor)(o.End(n)) }

// axis returns an axis of the first operand, counted from the start.
func (o op) axis(axis int) int { return o.Axis(axis, len(o.x.Shape)) }

// matrices checks that the first operand is a matrix, or a batch of them.
func (o op) matrices() {
	if len(o.x.Shape) < 2 {
		o.Failf("the tensor must have at least two axes; Unsqueeze adds one")
	}
}

// shape returns a copy of sizes that the user gave.
func (o op) shape(dims []int) ir.Shape {
	o.Shape(dims)
	return slices.Clone(dims)
}

func (o op) dtype(dt DType) ir.DType {
	if ir.DType(dt) >= ir.NumDTypes {
		o.Failf("%d is not a DType; use a constant such as Float32", uint8(dt))
	}
	return ir.DType(dt)
}
