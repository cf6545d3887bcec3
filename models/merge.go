package models

import (
	"fmt"

	"github.com/reprise/reprise/tensor"
)

// LinearAdapter is an [Adapter] that outside training is a matrix, and so can be merged.
type LinearAdapter interface {
	Adapter

	// Matrix returns the present value of what it adds to the weight, as float32 [out, in].
	Matrix() (*tensor.Tensor, error)
}

// Merge replaces the layer's weight with a frozen float32 one that includes its [LinearAdapter], and takes
// the adapter off. The layer then gives the same results, but for rounding, at the cost of one matmul.
// It does nothing to a layer without an adapter, and refuses a quantised one with.
func (p *Projection) Merge() error {
	adapter, linear := p.Adapter.(LinearAdapter)
	switch {
	case p.Adapter == nil:
		return nil
	case !linear:
		return fmt.Errorf("the adapter of %s cannot be merged, since it is not a models.LinearAdapter", p.Name)
	case p.Quantized != nil:
		return fmt.Errorf("%s is quantised, so its adapter cannot be merged; load the model without quantising it", p.Name)
	}
	correction, err := adapter.Matrix()
	if err != nil {
		return err
	}
	weight, err := p.Weight.Load()
	if err != nil {
		return err
	}
	merged, err := tensor.Try(func() *tensor.Variable {
		if p.Transposed {
			correction = correction.Transpose(0, 1)
		}
		return tensor.NewVariable(weight.Cast(tensor.Float32).Add(correction))
	})
	if err == nil {
		p.Weight, p.Adapter = merged, nil
	}
	return err
}
