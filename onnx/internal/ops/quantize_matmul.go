package ops

import (
	"encoding/binary"
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/graph/quant"
	"github.com/reprise/reprise/onnx/internal/model"
	"github.com/reprise/reprise/tensor"
)

func init() {
	register(
		Row{Name: "MatMulInteger", Since: 10, Inputs: 4, Check: takeByteMatrix(1), Run: func(c *Call) *tensor.Tensor {
			return c.integerMatMul(c.eightBit(0), 2, 1, 3)
		}},
		Row{Name: "QLinearMatMul", Since: 10, Inputs: 8, Check: takeByteMatrix(3), Run: qlinearMatMul},
		Row{Domain: Microsoft, Name: "MatMulIntegerToFloat", Since: 1, Inputs: 7, Check: takeByteMatrix(1), Run: matMulIntegerToFloat},
		Row{Domain: Microsoft, Name: "DynamicQuantizeMatMul", Since: 1, Inputs: 5, Check: takeByteMatrix(1), Run: dynamicQuantizeMatMul},
		Row{
			Domain: Microsoft, Name: "QGemm", Since: 1, Inputs: 9, Attrs: Attrs{"alpha": Float, "transA": Int, "transB": Int},
			Check: takeByteMatrix(3), Run: qgemm,
		},
	)
}

// Matmuls add in float32, which is exact up to 2²⁴. So they take so many terms at a time, and the rest is done in int32.
const (
	exactDifferences = 256  // products of bytes less their zero points
	exactInt8s       = 1024 // products of int8s
)

func qlinearMatMul(c *Call) *tensor.Tensor {
	sums := c.integerMatMul(c.eightBit(0), 2, 3, 5)
	scale := forEachRow(c.In(1)).Cast(tensor.Float32).Mul(forEachColumn(c.In(4)).Cast(tensor.Float32)).Div(forEachRow(c.In(6)).Cast(tensor.Float32))
	return roundAndSaturate(c.scaleSums(sums, scale), forEachRow(c.In(7)), c.eightBit(7).DType())
}

func matMulIntegerToFloat(c *Call) *tensor.Tensor {
	scale := forEachColumn(c.In(2)).Cast(tensor.Float32).Mul(forEachColumn(c.In(3)).Cast(tensor.Float32))
	return plusOptional(c.scaleSums(c.integerMatMul(c.eightBit(0), 4, 1, 5), scale), c.Optional(6)).Cast(c.In(2).DType())
}

func dynamicQuantizeMatMul(c *Call) *tensor.Tensor {
	a, scale, zero := quantizeByRange(c.In(0))
	return plusOptional(c.scaleSums(c.timesInput(a, zero, 1, 3), scale.Mul(forEachColumn(c.In(2)))), c.Optional(4))
}

func qgemm(c *Call) *tensor.Tensor {
	a := c.eightBit(0)
	if b := c.Optional(3); a.Rank() != 2 || b != nil && b.Rank() != 2 {
		c.Failf("its operands must be matrices")
	}
	if c.Flag("transA", false) {
		a = a.Transpose(0, 1)
	}
	sums := plusOptional(c.integerMatMul(a, 2, 3, 5), c.Optional(6))
	scale := c.onlyScale(1).MulScalar(c.Float("alpha", 1)).Mul(forEachColumn(c.In(4)))
	if c.Optional(7) == nil {
		return c.scaleSums(sums, scale)
	}
	return roundAndSaturate(c.scaleSums(sums, scale.Div(c.onlyScale(7))), c.onlyElement(8), c.eightBit(8).DType())
}

// plusOptional adds a bias, which may be nil.
func plusOptional(x, bias *tensor.Tensor) *tensor.Tensor {
	if bias == nil {
		return x
	}
	return x.Add(bias.Cast(x.DType()))
}

// scaleSums returns float32s, of the shape of the sums.
func (c *Call) scaleSums(sums, scale *tensor.Tensor) *tensor.Tensor {
	return sums.Cast(tensor.Float32).Mul(scale.BroadcastTo(sums.Shape()...))
}

// forEachColumn makes a scale or a zero point of a matmul's right operand broadcast to it, and to the result.
func forEachColumn(p *tensor.Tensor) *tensor.Tensor {
	if p.Len() == 1 {
		return p.Reshape()
	}
	return p
}

// forEachRow is as forEachColumn, for the left operand.
func forEachRow(p *tensor.Tensor) *tensor.Tensor {
	if p = forEachColumn(p); p.Rank() == 1 {
		return p.Unsqueeze(1)
	}
	return p
}

// integerMatMul returns the int32 matmul of a and input b, each less its zero point. Those are inputs too.
func (c *Call) integerMatMul(a *tensor.Tensor, aZero, b, bZero int) *tensor.Tensor {
	return c.timesInput(a, forEachRow(c.zeroPoint(aZero, a.DType())), b, bZero)
}

func (c *Call) timesInput(a, aZero *tensor.Tensor, input, zeroInput int) *tensor.Tensor {
	if a.Rank() == 0 || aZero.Rank() > 0 && aZero.Dim(-1) != 1 {
		c.Failf("the left operand has the shape %v, and its zero point %v, which must be one number or one for each row", a.Shape(), aZero.Shape())
	}
	if m, ok := c.State.(*byteMatrix); ok {
		return m.multiply(c, a, aZero, forEachColumn(c.zeroPoint(zeroInput, m.dt)))
	}
	b := c.eightBit(input)
	if c.Flag("transB", false) {
		b = b.Transpose(0, 1)
	}
	bZero := forEachColumn(c.zeroPoint(zeroInput, b.DType()))
	return exactMatMul(lessZeroPoint(a, aZero.BroadcastTo(a.Shape()...)), lessZeroPoint(b, bZero.BroadcastTo(b.Shape()...)))
}

// exactMatMul returns the int32 matmul of floats that are whole numbers from −255 to 255.
func exactMatMul(a, b *tensor.Tensor) *tensor.Tensor {
	switch k := a.Dim(-1); {
	case k <= exactDifferences || k != b.Dim(max(b.Rank()-2, 0)): // MatMul has the words for a mismatch
		return a.MatMul(b).Cast(tensor.Int32)
	case b.Rank() == 1:
		return exactMatMul(a, b.Unsqueeze(1)).Squeeze(-1)
	case a.Rank() == 1:
		return exactMatMul(a.Unsqueeze(0), b).Squeeze(-2)
	}
	a, b = inRuns(a, a.Rank()-1, exactDifferences), inRuns(b, b.Rank()-2, exactDifferences)
	return a.Transpose(-3, -2).MatMul(b).Cast(tensor.Int32).Sum(-3)
}

// inRuns makes two axes of one: runs, and at most so many elements of each. It pads with zeros.
func inRuns(x *tensor.Tensor, axis, most int) *tensor.Tensor {
	runs := max(runsOf(x.Dim(axis), most), 1)
	length := runsOf(x.Dim(axis), runs)
	return x.Pad(axis, 0, runs*length-x.Dim(axis)).Reshape(slices.Replace(x.Shape(), axis, axis+1, runs, length)...)
}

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
					for j := range min(length, m.k-first) {
						to[column*length+j] = raw[(first+j)*kStride+column*nStride] - offset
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

// centredBytes returns bytes in that range, as int32s.
func centredBytes(x *tensor.Tensor) *tensor.Tensor {
	return x.Cast(tensor.Int32).AddScalar(float64(-int8Offset(x.DType())))
}

// multiply returns Σ (a − aZero)(b − bZero), as Σ ab − aZero Σ b − bZero Σ (a − aZero).
func (m *byteMatrix) multiply(c *Call, a, aZero, bZero *tensor.Tensor) *tensor.Tensor {
	if a.Dim(-1) != m.k {
		c.Failf("the operands have the shapes %v and [%d %d]", a.Shape(), m.k, m.n)
	}
	shape := append(a.Shape()[:a.Rank()-1], m.n)
	if a.Len() == 0 {
		return tensor.Full(tensor.Int32, 0, shape...)
	}
	// Packing reads with a stride, at which whatever computes a would be slow.
	a = c.recordNode(func(in []*ir.Node) *ir.Node { return in[0].Mark(ir.Fence) }, a)
	a, aZero, bZero = centredBytes(a), centredBytes(aZero), centredBytes(bZero)
	y := aZero.Mul(c.weights(m.sums)).Neg().BroadcastTo(shape...)
	if !Known(bZero) || slices.ContainsFunc(c.Read(bZero).Int64s(), func(z int64) bool { return z != 0 }) {
		y = y.Sub(bZero.Mul(a.SumKeep(-1).Sub(aZero.MulScalar(float64(m.k)))).BroadcastTo(shape...))
	}
	blocks := m.ones.Shape()[1]
	length, rows := blocks*quant.Int8.Block, a.Len()/m.k
	a = a.Reshape(rows, m.k).Pad(1, 0, len(m.parts)*length-m.k)
	for i, part := range m.parts {
		y = y.Add(c.recordNode(func(in []*ir.Node) *ir.Node {
			return ir.NewIntegerMatMul(ir.NewDequantize(quant.Int8, in[0], in[1]), ir.NewDequantize(quant.Int8, in[2], in[3])).Cast(ir.Int32)
		}, packInt8s(a.Slice(1, i*length, (i+1)*length)), tensor.Full(tensor.BFloat16, 1, rows, blocks), c.weights(part), c.weights(m.ones)).Reshape(shape...))
	}
	return y
}

// packInt8s puts each four int32s of a matrix's rows, which are in the range of int8, in one.
func packInt8s(x *tensor.Tensor) *tensor.Tensor {
	fields := x.And(tensor.Scalar(0xff)).Reshape(x.Dim(0), x.Dim(1)/4, 4).Unbind(2)
	words := fields[0]
	for i := 1; i < len(fields); i++ {
		words = words.Or(fields[i].MulScalar(float64(int(1) << (8 * i))))
	}
	return words
}
