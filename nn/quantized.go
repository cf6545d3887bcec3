package nn

import (
	"errors"
	"io"
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/quant"
	"github.com/reprise/reprise/internal/exec"
	"github.com/reprise/reprise/internal/trace"
	"github.com/reprise/reprise/nn/internal/quantize"
	"github.com/reprise/reprise/tensor"
)

// Quantized is a matrix of weights in a few bits each. It is not trained, but
// gradients pass through a matmul with it to the other operand.
//
// As [Quantize] makes it, each run of 32 weights along a row shares a scale. A weight is a signed integer
// times that scale, and the integers fill each word from its low end.
type Quantized struct {
	Words  *tensor.Variable // int32 [rows, columns·bits/32]
	Scales *tensor.Variable // bfloat16 [rows, columns/32]

	// Format is empty, or the type of GGUF that [ReadQuantized] was given. Words and
	// Scales then have a row for each of the matrix's, in a layout that may change.
	Format string

	// A [Linear] rounds its input in the same way, to 8 bits, on a device that then
	// multiplies faster, as integers. Gradients pass as if nothing were rounded.
	//
	// Float32Activations forbids that. RoundActivations asks for it on every device,
	// so that all give alike results. At most one may be set.
	RoundActivations, Float32Activations bool

	// FineActivations keeps about 16 bits where the input would be rounded to 8, as an
	// output layer needs. That is as fast on the CPU, while memory limits the speed.
	FineActivations bool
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

// ReadQuantized returns a matrix from its blocks, row after row, in one of GGUF's types: Q4_0,
// Q4_1, Q5_0, Q5_1, Q8_0, Q2_K, Q3_K, Q4_K, Q5_K, Q6_K, IQ4_NL or IQ4_XS. It has exactly
// those weights, in at most 6% more memory.
//
// The blocks are read when an engine first uses the matrix, a piece at a time and from several
// goroutines. done is called once they are no longer needed, or if this fails. It may be nil.
func ReadQuantized(format string, rows, columns int, blocks io.ReaderAt, done func()) (*Quantized, error) {
	if done == nil {
		done = func() {}
	}
	var f quantize.FileBlock
	q, err := tensor.Try(func() *Quantized {
		const name = "ReadQuantized"
		f = fileBlock(name, format)
		if block := f.Format.Block; rows < 1 || columns < 1 || columns%block != 0 {
			trace.Failf(name, "a matrix of %s needs rows of whole blocks of %d, and is [%d %d]", format, block, rows, columns)
		}
		plane := func(p quant.Plane) *tensor.Variable {
			return tensor.NewVariable(tensor.Full(tensor.DType(ir.DTypeOf(p.Type)), 0, rows, columns/f.Format.Block*p.PerBlock))
		}
		return &Quantized{Words: plane(f.Format.Planes[0]), Scales: plane(f.Format.Planes[1]), Format: format}
	})
	if err != nil {
		done()
		return nil, err
	}
	planes := f.Sources(blocks, rows*(columns/f.Format.Block), done)
	return q, errors.Join(trace.StoreFrom((*exec.Variable)(q.Words), planes[0]), trace.StoreFrom((*exec.Variable)(q.Scales), planes[1]))
}

func fileBlock(op, format string) quantize.FileBlock {
	i := slices.IndexFunc(quantize.FileBlocks, func(f quantize.FileBlock) bool { return f.Format.Name == format })
	if i < 0 {
		trace.Failf(op, "the format %q is not one of GGUF's quantised types that are supported", format)
	}
	return quantize.FileBlocks[i]
}

// formats returns the formats that q may be in, which have the same block and scales.
func (q *Quantized) formats() []*quant.Format {
	if q.Format == "" {
		return []*quant.Format{quant.Int8, quant.Int4}
	}
	return []*quant.Format{fileBlock("Quantized", q.Format).Format}
}

// Shape returns the numbers of rows and of columns.
func (q *Quantized) Shape() []int {
	shape, f := begin("Quantized").shape("Scales", q.Scales, 2), q.formats()[0]
	return []int{shape[0], shape[1] / f.Planes[1].PerBlock * f.Block}
}

// Get returns the float32 matrix. It takes no memory, in any mode, if it is only
// viewed, multiplied with MatMul or indexed with Take: those unpack it as they
// go. A matmul is fastest if it sums along the rows, as x · Wᵀ does.
func (q *Quantized) Get(s *tensor.Scope) *tensor.Tensor {
	shape := q.Shape()
	o := begin("Quantized", q.Words.Get(s), q.Scales.Get(s))
	for _, f := range q.formats() {
		if slices.EqualFunc(o.In, f.Planes, func(in *ir.Node, p quant.Plane) bool {
			return in.DType == ir.DTypeOf(p.Type) && in.Shape.Equal(ir.Shape{shape[0], shape[1] / f.Block * p.PerBlock})
		}) {
			return o.end(ir.NewDequantize(f, o.In[0], o.In[1].Mark(ir.Stop)))
		}
	}
	o.Failf("its Words, Scales and Format do not belong together; make it with Quantize or ReadQuantized")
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
		switch {
		case q.FineActivations:
			return rows.RoundedMatMul(matrix, ir.ToTwoTerms)
		case q.RoundActivations:
			return ir.NewIntegerMatMul(rows.RoundToBlocks(), matrix.In[0])
		}
		return rows.RoundedMatMul(matrix, ir.ToBlocks)
	})
}
