package ops

import (
	"slices"

	"github.com/reprise/reprise/onnx/internal/model"
	"github.com/reprise/reprise/tensor"
)

func init() {
	register(
		Row{Name: "MatMulInteger", Since: 10, Inputs: 4, Check: takeByteMatrix(1), Run: func(c *Call) *tensor.Tensor {
			return c.integerMatMul(c.eightBit(0), 2, 1, 3, tensor.Int32)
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
	sums := c.integerMatMul(c.eightBit(0), 2, 3, 5, tensor.Float32)
	scale := forEachRow(c.In(1)).Cast(tensor.Float32).Mul(forEachColumn(c.In(4)).Cast(tensor.Float32)).Div(forEachRow(c.In(6)).Cast(tensor.Float32))
	return roundAndSaturate(c.scaleSums(sums, scale), forEachRow(c.In(7)), c.eightBit(7).DType())
}

func matMulIntegerToFloat(c *Call) *tensor.Tensor {
	scale := forEachColumn(c.In(2)).Cast(tensor.Float32).Mul(forEachColumn(c.In(3)).Cast(tensor.Float32))
	return plusOptional(c.scaleSums(c.integerMatMul(c.eightBit(0), 4, 1, 5, tensor.Float32), scale), c.Optional(6)).Cast(c.In(2).DType())
}

func dynamicQuantizeMatMul(c *Call) *tensor.Tensor {
	a, scale, zero := quantizeByRange(c.In(0))
	return plusOptional(c.scaleSums(c.timesInput(a, zero, tensor.Uint8, 1, 3, tensor.Float32), scale.Mul(forEachColumn(c.In(2)))), c.Optional(4))
}

func qgemm(c *Call) *tensor.Tensor {
	a := c.eightBit(0)
	if b := c.Optional(3); a.Rank() != 2 || b != nil && b.Rank() != 2 {
		c.Failf("its operands must be matrices")
	}
	if c.Flag("transA", false) {
		a = a.Transpose(0, 1)
	}
	sums := plusOptional(c.integerMatMul(a, 2, 3, 5, tensor.Int32), c.Optional(6))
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

// integerMatMul returns the int32 matmul of a and input b, each less its zero point, cast to some type. Those are inputs too.
func (c *Call) integerMatMul(a *tensor.Tensor, aZero, b, bZero int, to tensor.DType) *tensor.Tensor {
	return c.timesInput(a.Cast(tensor.Float32), forEachRow(c.zeroPoint(aZero, a.DType())).Cast(tensor.Float32), a.DType(), b, bZero, to)
}

// timesInput is integerMatMul, for a left operand and a zero point that are floats in the range of some type.
func (c *Call) timesInput(a, aZero *tensor.Tensor, aType tensor.DType, input, zeroInput int, to tensor.DType) *tensor.Tensor {
	if a.Rank() == 0 || aZero.Rank() > 0 && aZero.Dim(-1) != 1 {
		c.Failf("the left operand has the shape %v, and its zero point %v, which must be one number or one for each row", a.Shape(), aZero.Shape())
	}
	if m, ok := c.State.(*byteMatrix); ok {
		return m.multiply(c, a, aZero, aType, forEachColumn(c.zeroPoint(zeroInput, m.dt)), to)
	}
	b := c.eightBit(input)
	if c.Flag("transB", false) {
		b = b.Transpose(0, 1)
	}
	bZero := forEachColumn(c.zeroPoint(zeroInput, b.DType()))
	return exactMatMul(lessZeroPoint(a, aZero.BroadcastTo(a.Shape()...)), lessZeroPoint(b, bZero.BroadcastTo(b.Shape()...))).Cast(to)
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

// FuseDynamicMatMuls is a pass over a graph. It makes one node of each DynamicQuantizeLinear, MatMulInteger and Cast to float32.
// That gives the same bits, but keeps its whole numbers in floats, whose arithmetic is vectorised on the CPU.
func FuseDynamicMatMuls(g *Graph, _ *Facts) {
	producers := make(map[string]*Node)
	is := func(n *Node, op string) bool { return n != nil && n.Op == op && n.Domain == "" && n.HasInput(0) }
	for _, n := range g.Nodes {
		for _, name := range n.Outputs {
			producers[name] = n
		}
		if !is(n, "Cast") || model.Elem(n.Int("to", 0)) != model.Float32 {
			continue
		}
		matmul := producers[n.Inputs[0]]
		if !is(matmul, "MatMulInteger") || !matmul.HasInput(2) {
			continue
		}
		rounding := producers[matmul.Inputs[0]]
		if !is(rounding, "DynamicQuantizeLinear") || !rounding.Wants(2) || rounding.Outputs[0] != matmul.Inputs[0] || rounding.Outputs[2] != matmul.Inputs[2] {
			continue
		}
		outputs := n.Outputs
		*n = *matmul
		n.Domain, n.Row, n.Inputs, n.Outputs = "reprise", &fusedDynamicMatMul, slices.Clone(matmul.Inputs), outputs
		n.Inputs[0], n.Inputs[2] = rounding.Inputs[0], ""
	}
}

var fusedDynamicMatMul = Row{Name: "MatMulInteger", Run: func(c *Call) *tensor.Tensor {
	a, _, zero := quantizeByRange(c.In(0))
	return c.timesInput(a, zero, tensor.Uint8, 1, 3, tensor.Float32)
}}
