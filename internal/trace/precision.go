package trace

import (
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/exec"
)

// precision is a body's state under mixed precision.
type precision struct {
	half      bool           // matmuls round their Float32 operands to Float16
	lossScale *exec.Variable // nil unless gradients are scaled
	overflow  *ir.Node       // a Bool: one of the scaled gradients so far overflowed
}

// MixPrecision puts the body in mixed precision, unless the loss scale is nil.
func (b *Body) MixPrecision(lossScale *exec.Variable) {
	b.precision = precision{half: lossScale != nil, lossScale: lossScale}
}

// HalfMatMuls reports whether the body, which may be nil, is in mixed precision.
func (b *Body) HalfMatMuls() bool { return b != nil && b.half }

// WithHalfMatMuls turns Float16 matmuls on or off until restore is called.
func (b *Body) WithHalfMatMuls(half bool) (restore func()) {
	if b.HalfMatMuls() == half || b == nil {
		return func() {}
	}
	b.half = half
	return func() { b.half = !half }
}

// LossScale returns the factor by which the body's losses are scaled, or nil.
func (b *Body) LossScale() *exec.Variable { return b.lossScale }

// NoteOverflow records whether some scaled gradients overflowed.
func (b *Body) NoteOverflow(overflow *ir.Node) {
	if b.overflow != nil {
		overflow = ir.Apply(ir.Or, b.overflow, overflow)
	}
	b.overflow = overflow
}

// Overflowed returns whether any of the body's scaled gradients overflowed, or nil
// if it has taken none.
func (b *Body) Overflowed() *Tensor {
	if b.overflow == nil {
		return nil
	}
	return NewTensor(b.overflow, b)
}
