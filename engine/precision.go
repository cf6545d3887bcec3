package engine

import "github.com/reprise/reprise/tensor"

// MixedPrecision rounds the float32 operands of the function's matmuls, convolutions
// and attention to float16, in its gradients too. Their sums, attention's softmax,
// matmuls by quantised weights, all other ops and the variables stay float32.
// The activations that only matmuls need take half the memory, and a GPU can
// use its matrix units.
//
// [tensor.Scope.Grad] then scales the loss, and returns the gradients unscaled.
// If any overflows they are all zeros, an optimizer in the same function skips
// its step, and the scale is halved. All of this is part of the captured step.
//
// A block that the function applies follows its own options.
func MixedPrecision() FuncOption {
	return func(o *funcOptions) { o.lossScale = tensor.NewVariable(tensor.Scalar(float32(1 << 16))) }
}

// LossScale returns the float32 scalar by which [MixedPrecision] scales the
// function's losses, or nil without that option. It starts at 65,536. To resume
// training exactly, save and restore it with the model.
func (f *Func[In, Out]) LossScale() *tensor.Variable { return f.f.options.lossScale }
