package nn

import (
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/quant"
	"github.com/reprise/reprise/internal/exec"
	"github.com/reprise/reprise/internal/trace"
	"github.com/reprise/reprise/nn/internal/quantize"
	"github.com/reprise/reprise/tensor"
)

// Quantized is a matrix of weights in 8 or 4 bits each. It is not trained, but
// gradients pass through a matmul with it to the other operand.
//
// Each run of 32 weights along a row shares a scale. A weight is a signed integer
// times that scale, and the integers fill each word from its low end.
type Quantized struct {
	Words  *tensor.Variable // int32 [rows, columns·bits/32]
	Scales *tensor.Variable // bfloat16 [rows, columns/32]

	// A [Linear] rounds its input in the same way, to 8 bits, on a device that then
	// multiplies faster, as integers. Gradients pass as if nothing were rounded.
	//
	// Float32Activations forbids that. RoundActivations asks for it on every device,
	// so that all give alike results. At most one may be set.
	RoundActivations, Float32Activations bool
}

// Quantize rounds a float matrix, whose columns are a multiple of 32, to 8 or 4
// bits. It leaves the matrix as it is; release that to save its memory. A matrix
// that is still in its file is read a piece at a time.
//
// Like [tensor.Variable.Load], it is for use between calls.
func Quantize(weight *tensor.Variable, bits int) (*Quantized, error) {
	return tensor.Try(func() *Quantized {
		const name = "Quantize"
		f := quant.ByID(bits)
		switch shape := weight.Shape(); {
		case bits != 8 && bits != 4:
			trace.Failf(name, "weights can have 8 or 4 bits, not %d", bits)
		case !weight.DType().IsFloat() || len(shape) != 2:
			trace.Failf(name, "it takes a matrix of floats, not a %v", weight)
		case shape[1]%f.Block != 0:
			trace.Failf(name, "the %d columns are not a multiple of %d; leave this matrix as it is", shape[1], f.Block)
		}
		rows, blocks := weight.Shape()[0], weight.Shape()[1]/f.Block
		q := &Quantized{
			Words:  tensor.NewVariable(tensor.Full(tensor.Int32, 0, rows, blocks*f.Planes[0].PerBlock)),
			Scales: tensor.NewVariable(tensor.Full(tensor.BFloat16, 0, rows, blocks)),
		}
		trace.Must(name, quantize.Variable((*exec.Variable)(q.Words), (*exec.Variable)(q.Scales), (*exec.Variable)(weight), bits))
		return q
	})
}

// Shape returns the numbers of rows and of columns.
func (q *Quantized) Shape() []int {
	shape := begin("Quantized").shape("Scales", q.Scales, 2)
	return []int{shape[0], shape[1] * quant.MinBlock}
}

// Get returns the float32 matrix. It takes no memory, in any mode, if it is only
// viewed, multiplied with MatMul or indexed with Take: those unpack it as they
// go. A matmul is fastest if it sums along the rows, as x · Wᵀ does.
func (q *Quantized) Get(s *tensor.Scope) *tensor.Tensor {
	shape := q.Shape()
	o := begin("Quantized", q.Words.Get(s), q.Scales.Get(s))
	for _, f := range []*quant.Format{quant.Int8, quant.Int4} {
		words, scales := o.In[0], o.In[1]
		if words.DType == ir.Int32 && scales.DType == ir.BFloat16 && words.Shape.Equal(ir.Shape{shape[0], shape[1] / f.Block * f.Planes[0].PerBlock}) {
			return o.end(ir.NewDequantize(f, words, scales.Mark(ir.Stop)))
		}
	}
	o.Failf("its Words must be int32, 8 or 4 for each of its bfloat16 Scales; make it with Quantize")
	return nil
}

// matrix returns a layer's weight, in whichever form it has.
func (o op) matrix(s *tensor.Scope, weight *tensor.Variable, q *Quantized) *tensor.Tensor {
	if q != nil {
		if weight != nil { // an optimizer would be given it, and it would never change
			o.Failf("it has both Weight and Quantized; set Weight to nil after quantising it")
		}
		return q.Get(s)
	}
	o.shape("Weight", weight, 2)
	return weight.Get(s)
}

// project returns x · weightᵀ, where weight is a layer's matrix. q may be nil.
func (q *Quantized) project(x, weight *tensor.Tensor) *tensor.Tensor {
	switch {
	case q != nil && q.RoundActivations && q.Float32Activations:
		begin("Linear", x).Failf("its Quantized has both RoundActivations and Float32Activations; clear one")
	case q == nil || q.Float32Activations || !x.DType().IsFloat():
		return x.MatMul(weight.Cast(x.DType()).Transpose(0, 1))
	}
	return roundedMatMul(x, weight.Transpose(0, 1), func(rows, matrix *ir.Node) *ir.Node {
		if q.RoundActivations {
			return ir.NewIntegerMatMul(rows.RoundToBlocks(), matrix.In[0])
		}
		return rows.RoundedMatMul(matrix, ir.ToBlocks)
	})
}
