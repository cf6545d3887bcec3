package tensor

import (
	"math"

	"github.com/reprise/reprise/backend/hostmem"
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/trace"
)

// Full returns a tensor whose elements are all v. Without dims it is a scalar.
// It takes no memory until it is evaluated.
func Full(dt DType, v float64, dims ...int) *Tensor { return full("Full", dt, v, dims) }

// Zeros returns a float32 tensor of zeros.
func Zeros(dims ...int) *Tensor { return full("Zeros", Float32, 0, dims) }

// Ones returns a float32 tensor of ones.
func Ones(dims ...int) *Tensor { return full("Ones", Float32, 1, dims) }

func full(name string, dt DType, v float64, dims []int) *Tensor {
	o := begin(name)
	return o.end(o.constant(o.dtype(dt), o.shape(dims), v))
}

// FullLike returns a tensor of t's type and shape, whose elements are all v.
func FullLike(t *Tensor, v float64) *Tensor {
	o := begin("FullLike", t)
	return o.end(o.like(v))
}

// constant returns v throughout a shape. An integer type must hold it exactly.
func (o op) constant(dt ir.DType, shape ir.Shape, v float64) *ir.Node {
	s := dt.Scalar(v)
	// The greatest 64-bit integers round up as floats, to powers of two that are not values.
	if dt.IsInt() && (dt.Float64(s) != v || v >= 1<<64 || dt == ir.Int64 && v >= 1<<63) {
		o.Failf("%v is not a value of %v; use a type that holds it", v, dt)
	}
	return ir.NewConst(dt, shape, s)
}

// like returns v in the type and shape of the first operand.
func (o op) like(v float64) *ir.Node { return o.constant(o.x.DType, o.x.Shape, v) }

// Arange returns the int32 vector 0, 1, ..., n−1.
func Arange(n int) *Tensor {
	o := begin("Arange")
	return o.end(ir.Coordinate(o.shape([]int{n}), 0))
}

// Linspace returns a float32 vector of n evenly spaced values, from first to last.
func Linspace(first, last float64, n int) *Tensor {
	begin("Linspace").Shape([]int{n})
	values, err := hostmem.Make[float32](n)
	trace.Must("Linspace", err)
	for i := range values {
		along := float64(i) / math.Max(float64(n-1), 1)
		values[i] = float32(first*(1-along) + last*along)
	}
	return From(values)
}

// Eye returns the n×n float32 identity matrix.
func Eye(n int) *Tensor {
	o := begin("Eye")
	shape := o.shape([]int{n, n})
	return o.end(ir.Apply(ir.Equal, ir.Coordinate(shape, 0), ir.Coordinate(shape, 1)).Cast(ir.Float32))
}

// Tril zeroes what is above a diagonal of the last two axes. Diagonal 0 is the
// main one, and positive ones are above it.
func (t *Tensor) Tril(diagonal int) *Tensor { return t.triangle("Tril", diagonal, true) }

// Triu zeroes what is below a diagonal of the last two axes.
func (t *Tensor) Triu(diagonal int) *Tensor { return t.triangle("Triu", diagonal, false) }

func (t *Tensor) triangle(name string, diagonal int, lower bool) *Tensor {
	o := begin(name, t)
	o.matrices()
	above := ir.Apply(ir.Sub, ir.Coordinate(o.x.Shape, o.axis(-1)), ir.Coordinate(o.x.Shape, o.axis(-2)))
	a, b := above, above.Like(float64(diagonal))
	if !lower {
		a, b = b, a
	}
	return o.end(ir.Apply(ir.Where, ir.Apply(ir.LessEqual, a, b), o.x, o.like(0)))
}

// OneHot returns a float32 tensor with a new last axis, which is 1 at each of
// t's integers and 0 elsewhere. One outside [0, classes) is an error.
func (t *Tensor) OneHot(classes int) *Tensor {
	o := begin("OneHot", t)
	if classes < 1 {
		o.Failf("there are %d classes; there must be at least 1", classes)
	}
	shape := o.shape(append(t.Shape(), classes))
	class := o.Index(o.x, "class", classes).Reshape(append(t.Shape(), 1)...).Broadcast(shape)
	return o.end(ir.Apply(ir.Equal, class, ir.Coordinate(shape, len(shape)-1)).Cast(ir.Float32))
}
