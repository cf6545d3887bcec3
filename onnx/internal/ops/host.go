package ops

import (
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/oracle"
	"github.com/reprise/reprise/internal/exec"
	"github.com/reprise/reprise/internal/trace"
	"github.com/reprise/reprise/tensor"
)

// The limits on what is copied to the host, in elements.
const (
	MaxRead = 1 << 26  // of a tensor that a row reads, or makes from what it has read
	MaxHost = MaxItems // of one of a row's Host inputs
)

// Known reports whether t can be read without cutting the graph.
func Known(t *tensor.Tensor) bool { return (*trace.Tensor)(t).Body() == nil }

// Literal is a tensor as a plain value, which can be part of a signature.
type Literal struct {
	DType tensor.DType
	Shape []int
	Data  string // the elements, packed and little-endian
}

// Evaluate computes t.
func Evaluate(t *tensor.Tensor) (Literal, error) {
	l, handle := Literal{DType: t.DType(), Shape: t.Shape()}, (*trace.Tensor)(t)
	if Known(t) && handle.Usable() == nil && handle.Node().Op != ir.Data {
		if data, ok := interpret(handle.Node()); ok {
			l.Data = string(data)
			return l, nil
		}
	}
	blob, err := handle.Value()
	if err != nil {
		return l, err
	}
	defer blob.Release()
	data, err := blob.Bytes()
	l.Data = string(data)
	return l, err
}

// interpret computes a node if that is so little work that planning it would take longer.
// It leaves a bad index to the engine, which has the words for it.
func interpret(root *ir.Node) (data []byte, ok bool) {
	budget := 1 << 12
	ir.Reach([]*ir.Node{root}, func(n *ir.Node) []*ir.Node {
		if budget < 0 || n.Len() >= budget || n.Op == ir.Param || n.Op == ir.Data && n.Stored().Host() == nil {
			budget = -1
			return nil
		}
		budget -= n.Len() + 1
		return n.Operands()
	})
	if budget < 0 {
		return nil, false
	}
	outcome := oracle.Run(&ir.Graph{Results: []*ir.Node{root}}, nil)
	data = ir.NewBytes(root.Bytes())
	for i, v := range outcome.Results[0] {
		root.DType.Put(data, i, v)
	}
	return data, !outcome.BadIndex
}

func (l Literal) bytes() []byte {
	data := ir.NewBytes(len(l.Data))
	copy(data, l.Data)
	return data
}

// Tensor returns l as a known tensor.
func (l Literal) Tensor() *tensor.Tensor {
	return (*tensor.Tensor)(trace.FromBlob(ir.DType(l.DType), slices.Clone(l.Shape), exec.HostBlob(l.bytes())))
}

// Int64s returns the elements. Floats are truncated, and a bool is 0 or 1.
func (l Literal) Int64s() []int64 {
	if l.DType.IsFloat() {
		return convertEach(l.Float64s(), func(v float64) int64 { return int64(ir.Int64.Scalar(v)) })
	}
	return elementsOf(l, func(v ir.Scalar) int64 { return int64(v) })
}

// Float64s returns the elements.
func (l Literal) Float64s() []float64 { return elementsOf(l, ir.DType(l.DType).Float64) }

func elementsOf[T any](l Literal, convert func(ir.Scalar) T) []T {
	data, out := l.bytes(), make([]T, len(l.Data)/l.DType.Size())
	for i := range out {
		out[i] = convert(ir.DType(l.DType).At(data, i))
	}
	return out
}

// int64Vector returns sizes or positions as a known tensor, of the type that ONNX has for them.
func int64Vector(values ...int) *tensor.Tensor {
	return tensor.From(convertEach(values, func(v int) int64 { return int64(v) }))
}
