package ops

import (
	"encoding/binary"
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/quant"
	"github.com/reprise/reprise/onnx/internal/model"
	"github.com/reprise/reprise/tensor"
)

// byteMatrix is a matmul's right operand, laid out for a device's integer matmuls. A uint8 is stored less 128.
type byteMatrix struct {
	dt   tensor.DType
	k, n int

	parts []*tensor.Variable // each is a run along K, as the words of quant.Int8, with a row for each column
	ones  *tensor.Variable   // the scales of a part
	sums  *tensor.Variable   // of each column
}

// maxByteParts bounds the size of the graph. A longer K is multiplied in floats.
const maxByteParts = 64

// takeByteMatrix returns a Check that makes a byteMatrix of input i, if that is a stored matrix.
func takeByteMatrix(i int) func(*Node) {
	return func(n *Node) {
		t := n.Initializer(i)
		if t == nil || t.Elem != model.Int8 && t.Elem != model.Uint8 || len(t.Dims) != 2 || t.Len() == 0 || n.Facts.Usable(t) != nil {
			return
		}
		m := &byteMatrix{dt: must(n.Facts.DType(t.Elem)), k: int(t.Dims[0]), n: int(t.Dims[1])}
		kStride, nStride := m.n, 1
		if n.Flag("transB", false) {
			m.k, m.n, kStride, nStride = m.n, m.k, 1, m.n
		}
		parts := runsOf(m.k, exactInt8s)
		blocks := runsOf(runsOf(m.k, parts), quant.Int8.Block)
		length := blocks * quant.Int8.Block
		if m.k < quant.Int8.Block || parts > maxByteParts || !(ir.Shape{m.n, length}).Possible() {
			return
		}
		n.Take(i)
		n.State = m
		offset := byte(int8Offset(m.dt))
		for first := 0; first < m.k; first += length {
			m.parts = append(m.parts, repackedVariable(t, ir.Int32, ir.Shape{m.n, length / 4}, func(to, raw []byte) {
				for column := range m.n {
					for j := range min(length, m.k-first) { // in the order of packInt8s
						to[column*length+j%(length/4)*4+j/(length/4)] = raw[(first+j)*kStride+column*nStride] - offset
					}
				}
			}))
		}
		m.ones = tensor.NewVariable(tensor.Full(tensor.BFloat16, 1, m.n, blocks))
		m.sums = repackedVariable(t, ir.Int32, ir.Shape{m.n}, func(to, raw []byte) {
			for column := range m.n {
				var sum int32
				for j := range m.k {
					sum += int32(int8(raw[j*kStride+column*nStride] - offset))
				}
				binary.LittleEndian.PutUint32(to[4*column:], uint32(sum))
			}
		})
	}
}

// int8Offset returns what must be taken from a byte to bring it into the range of int8.
func int8Offset(dt tensor.DType) int {
	if dt == tensor.Uint8 {
		return 128
	}
	return 0
}

// multiply returns Σ (a − aZero)(b − bZero), as Σ ab − aZero Σ b − bZero Σ (a − aZero). The arguments are
// as timesInput has them. The result is int32, or the float32 that is nearest to that.
func (m *byteMatrix) multiply(c *Call, a, aZero *tensor.Tensor, aType tensor.DType, bZero *tensor.Tensor, to tensor.DType) *tensor.Tensor {
	if a.Dim(-1) != m.k {
		c.Failf("the operands have the shapes %v and [%d %d]", a.Shape(), m.k, m.n)
	}
	shape := ir.Shape(a.Shape()).With(a.Rank()-1, m.n)
	if a.Len() == 0 {
		return tensor.Full(to, 0, shape...)
	}
	a, aZero = a.AddScalar(float64(-int8Offset(aType))), aZero.AddScalar(float64(-int8Offset(aType)))
	bZero = bZero.Cast(tensor.Int32).AddScalar(float64(-int8Offset(m.dt)))
	symmetric := Known(bZero) && !slices.ContainsFunc(c.Read(bZero).Int64s(), func(z int64) bool { return z != 0 })
	sum := tensor.Int32
	if to == tensor.Float32 && len(m.parts) == 1 && (symmetric || m.k <= exactInt8s/2) { // only the last addition can round
		sum = tensor.Float32
	}

	y := aZero.Neg().Cast(sum).Mul(c.weights(m.sums).Cast(sum)).BroadcastTo(shape...)
	blocks := m.ones.Shape()[1]
	length, rows := blocks*quant.Int8.Block, a.Len()/m.k
	padded := a.Reshape(rows, m.k).Pad(1, 0, len(m.parts)*length-m.k)
	for i, part := range m.parts {
		words, ones := packInt8s(padded.Slice(1, i*length, (i+1)*length)), tensor.Full(tensor.BFloat16, 1, rows, blocks)
		y = y.Add(c.recordNode(func(in []*ir.Node) *ir.Node {
			return ir.NewIntegerMatMul(ir.NewDequantize(quant.Int8, in[0], in[1]), ir.NewDequantize(quant.Int8, in[2], in[3]))
		}, words, ones, c.weights(part), c.weights(m.ones)).StopGrad().Cast(sum).Reshape(shape...))
	}
	if !symmetric {
		y = y.Sub(bZero.Cast(sum).Mul(a.SumKeep(-1).Sub(aZero.MulScalar(float64(m.k))).Cast(sum)).BroadcastTo(shape...))
	}
	return y.Cast(to)
}

// packInt8s returns int32s, from a matrix of floats that int8 holds. Byte i of each word is from quarter i of
// the row: a sum does not mind the order, and so nothing is read with a stride.
func packInt8s(x *tensor.Tensor) *tensor.Tensor {
	const signs = 0x808080 // added so that no byte borrows from the next, and then flipped
	q := x.Chunk(1, 4)
	low := q[0].Add(q[1].MulScalar(1 << 8)).Add(q[2].MulScalar(1 << 16)).AddScalar(signs)
	return low.Cast(tensor.Int32).Xor(tensor.Scalar(signs)).Or(q[3].Cast(tensor.Int32).MulScalar(1 << 24))
}
