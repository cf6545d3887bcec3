package tensor

import "github.com/reprise/reprise/graph/ir"

// And is logical on bools, and bitwise on integers.
func (t *Tensor) And(u *Tensor) *Tensor { return t.binary("And", ir.And, u) }

// Or is logical on bools, and bitwise on integers.
func (t *Tensor) Or(u *Tensor) *Tensor { return t.binary("Or", ir.Or, u) }

// Xor is logical on bools, and bitwise on integers.
func (t *Tensor) Xor(u *Tensor) *Tensor { return t.binary("Xor", ir.Xor, u) }

// Not is logical on bools, and bitwise on integers.
func (t *Tensor) Not() *Tensor {
	o := begin("Not", t)
	o.Accepts(ir.Xor, o.x)
	if dt := o.x.DType; dt.IsInt() {
		return o.end(ir.Apply(ir.Xor, o.x, ir.NewConst(dt, o.x.Shape, dt.Wrap(-1))))
	}
	return o.end(ir.Apply(ir.Not, o.x))
}

// ShiftLeft returns t << u, of integers of one type. A count that is negative, or at
// least the type's number of bits, shifts every bit out.
func (t *Tensor) ShiftLeft(u *Tensor) *Tensor { return t.binary("ShiftLeft", ir.Shl, u) }

// ShiftRight returns t >> u. As in Go, a signed type keeps its sign. The counts are
// as for [Tensor.ShiftLeft], so a negative t ends at −1.
func (t *Tensor) ShiftRight(u *Tensor) *Tensor { return t.binary("ShiftRight", ir.Shr, u) }

// Bitcast reads each element's bits as another type of the same size, as
// [math.Float32bits] does. Any byte but 0 is a true bool. No gradient passes.
func (t *Tensor) Bitcast(dt DType) *Tensor {
	o := begin("Bitcast", t)
	from, to := o.x.DType, o.dtype(dt)
	if from.Size() != to.Size() {
		o.Failf("%v has %d bits and %v has %d; choose a type of the same size, or convert the values with Cast",
			from, 8*from.Size(), to, 8*to.Size())
	}
	if from == ir.Bool || to == ir.Bool {
		return t.Cast(dt)
	}
	x := o.x.Alias()
	if from.IsFloat() {
		x = x.Mark(ir.Stop)
	}
	return o.end(x.Bitcast(to))
}
