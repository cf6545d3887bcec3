package ops

import (
	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/internal/exec"
	"github.com/reprise/reprise/internal/trace"
	"github.com/reprise/reprise/onnx/internal/model"
	"github.com/reprise/reprise/tensor"
)

// subByte is an initializer of 4-bit or 2-bit integers, which stay packed in memory.
type subByte struct {
	bytes  *tensor.Variable
	shape  []int
	bits   int
	signed bool
}

// takeSubByte takes those of some inputs that are such initializers. The result is for the node's State.
func takeSubByte(n *Node, inputs ...int) map[int]*subByte {
	taken := make(map[int]*subByte)
	for _, i := range inputs {
		elem := n.InputElem(i)
		signed := elem == model.Int4 || elem == model.Int2
		if !signed && elem != model.Uint4 && elem != model.Uint2 {
			continue
		}
		t := n.Take(i)
		if t == nil {
			continue
		}
		bytes := *t
		bytes.Elem, bytes.Dims = model.Uint8, []int64{(t.Len()*int64(elem.Bits()) + 7) / 8}
		v, err := n.Facts.Variable(&bytes, false)
		if err != nil {
			n.Refuse("%v", err)
		}
		taken[i] = &subByte{v, convertEach(t.Dims, clampInt), elem.Bits(), signed}
	}
	return taken
}

// subByte returns input i if takeSubByte took it, and otherwise nil.
func (c *Call) subByte(i int) *subByte {
	taken, _ := c.State.(map[int]*subByte)
	return taken[i]
}

// integers is Optional, for an input that takeSubByte may have taken.
func (c *Call) integers(i int) *tensor.Tensor {
	p := c.subByte(i)
	if p == nil {
		return c.Optional(i)
	}
	return unpackFields(c.weights(p.bytes), p.bits, p.signed).Slice(0, 0, ir.Shape(p.shape).Len()).Reshape(p.shape...)
}

func (c *Call) requiredIntegers(i int) *tensor.Tensor {
	if c.subByte(i) == nil {
		return c.In(i)
	}
	return c.integers(i)
}

// weights returns the value of a variable in the node's State.
func (c *Call) weights(v *tensor.Variable) *tensor.Tensor {
	if c.Scope == nil {
		return must(v.Load())
	}
	return v.Get(c.Scope)
}

// unpackFields returns, as int32s, the fields of so many bits that fill each of some integers from its low end.
// They lengthen the last axis.
func unpackFields(packed *tensor.Tensor, bits int, signed bool) *tensor.Tensor {
	count, shape := 8*packed.DType().Size()/bits, packed.Shape()
	shape[len(shape)-1] *= count
	fields := packed.Cast(tensor.Int32).Unsqueeze(-1).ShiftRight(tensor.Arange(count).MulScalar(float64(bits)))
	fields = fields.And(tensor.Scalar(1<<bits - 1))
	if sign := tensor.Scalar(1 << (bits - 1)); signed {
		fields = fields.Xor(sign).Sub(sign)
	}
	return fields.Reshape(shape...)
}

// repackedVariable returns a variable whose bytes, which start as zeros, are filled from an initializer's at its first use.
func repackedVariable(from *model.Tensor, dt ir.DType, shape ir.Shape, fill func(to, raw []byte)) *tensor.Variable {
	return (*tensor.Variable)(exec.NewVariable(dt, shape, false, &repacking{from, shape.Len() * dt.Size(), fill}))
}

// repacking is the exec.Source of such a variable.
type repacking struct {
	from *model.Tensor
	size int
	fill func(to, raw []byte)
}

func (*repacking) Release() {}

func (r *repacking) Pieces(_ int, use func(offset int, piece []byte) error) error {
	return r.from.View(func(raw []byte) error {
		data := ir.NewBytes(r.size)
		r.fill(data, raw)
		return use(0, data)
	})
}

// recordNode returns the tensor of a node that package tensor has no op for.
func (c *Call) recordNode(build func(in []*ir.Node) *ir.Node, operands ...*tensor.Tensor) *tensor.Tensor {
	o := trace.Begin(c.Op, convertEach(operands, func(t *tensor.Tensor) *trace.Tensor { return (*trace.Tensor)(t) })...)
	return (*tensor.Tensor)(o.End(build(o.In)))
}
