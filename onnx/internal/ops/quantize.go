package ops

import (
	"slices"

	"github.com/reprise/reprise/onnx/internal/model"
	"github.com/reprise/reprise/tensor"
)

func init() {
	register(
		Row{
			Name: "QuantizeLinear", Since: 10, Inputs: 3, Check: checkQuantizeLinear, Run: quantizeLinear,
			Attrs: Attrs{"axis": Int, "block_size": Int, "output_dtype": Int, "precision": Int, "saturate": Int}, // the last is only for float8
		},
		Row{
			Name: "DequantizeLinear", Since: 10, Inputs: 3, Check: checkDequantizeLinear, Run: dequantizeLinear,
			Attrs: Attrs{"axis": Int, "block_size": Int, "output_dtype": Int},
		},
		Row{Name: "DynamicQuantizeLinear", Since: 11, Inputs: 1, Outputs: 3, Multi: dynamicQuantizeLinear},
		Row{Domain: Microsoft, Name: "QuantizeLinear", Since: 1, Inputs: 3, Attrs: Attrs{"axis": Int}, Run: quantizeLinear},
		Row{Domain: Microsoft, Name: "DequantizeLinear", Since: 1, Inputs: 3, Attrs: Attrs{"axis": Int}, Check: checkDequantizeLinear, Run: dequantizeLinear},
		qlinearBinaryRow("QLinearAdd", (*tensor.Tensor).Add),
		qlinearBinaryRow("QLinearMul", (*tensor.Tensor).Mul),
		Row{Domain: Microsoft, Name: "QLinearGlobalAveragePool", Since: 1, Inputs: 5, Attrs: Attrs{"channels_last": Int}, Run: qlinearGlobalAveragePool},
	)
}

func checkQuantizeLinear(n *Node) {
	n.checkOptionalDType("output_dtype")
	n.checkOptionalDType("precision")
}

func checkDequantizeLinear(n *Node) {
	n.checkOptionalDType("output_dtype")
	n.State = takeSubByte(n, 0, 2)
}

// checkOptionalDType is CheckDType, for an attribute whose 0 means that it is not set.
func (n *Node) checkOptionalDType(name string) {
	if model.Elem(n.Int(name, 0)) != model.Undefined {
		n.CheckDType(name)
	}
}

func (n *Node) optionalDType(name string, otherwise tensor.DType) tensor.DType {
	if model.Elem(n.Int(name, 0)) == model.Undefined {
		return otherwise
	}
	return n.DType(name, otherwise)
}

func quantizeLinear(c *Call) *tensor.Tensor {
	x, scale, zero := c.In(0), c.In(1), c.Optional(2)
	to := c.optionalDType("output_dtype", tensor.Uint8)
	if zero != nil {
		if to = c.optionalDType("output_dtype", zero.DType()); to != zero.DType() {
			c.Failf("output_dtype is %v, but the zero point is %v", to, zero.DType())
		}
	}
	if !to.IsInt() || to.Size() > 2 {
		c.Failf("it gives integers of 8 or 16 bits, not %v", to)
	}
	precision := c.optionalDType("precision", scale.DType())
	if !precision.IsFloat() {
		precision = tensor.Float32
	}
	axis, block := c.Int("axis", 1), c.Int("block_size", 0)
	return roundAndSaturate(x.Cast(precision).Div(c.spreadParameter(scale, x, axis, block).Cast(precision)), c.spreadParameter(zero, x, axis, block), to)
}

func dequantizeLinear(c *Call) *tensor.Tensor {
	x, scale := c.requiredIntegers(0), c.In(1)
	axis, block := c.Int("axis", 1), c.Int("block_size", 0)
	y := dequantized(x, c.spreadParameter(scale, x, axis, block), c.spreadParameter(c.integers(2), x, axis, block))
	return y.Cast(c.optionalDType("output_dtype", scale.DType()))
}

// spreadParameter makes a scale or a zero point, which may be nil, broadcast to x. It is one number, one for
// each position along an axis, or, if block is not 0, one for each run of so many along it.
func (c *Call) spreadParameter(p, x *tensor.Tensor, axis, block int) *tensor.Tensor {
	if p == nil {
		return nil
	}
	if p.Len() == 1 {
		return p.Reshape()
	}
	axis = c.Axis(axis, x.Rank())
	size, want := x.Dim(axis), x.Shape()
	if block == 0 {
		if p.Rank() != 1 || p.Len() != size {
			c.Failf("a scale or a zero point has the shape %v; it must have one element, or the %d of axis %d", p.Shape(), size, axis)
		}
		return p.Reshape(append([]int{size}, slices.Repeat([]int{1}, x.Rank()-axis-1)...)...)
	}
	if want[axis] = runsOf(size, block); block < 0 || !slices.Equal(p.Shape(), want) {
		c.Failf("a scale or a zero point has the shape %v, which does not fit blocks of %d along axis %d of %v", p.Shape(), block, axis, x.Shape())
	}
	return p.Repeat(axis, max(min(block, size), 1)).Slice(axis, 0, size)
}

// runsOf returns how many runs of some length cover a size.
func runsOf(size, length int) int { return size/length + min(size%length, 1) }

// onlyElement returns input i, which has one element, as a scalar. It is nil if the input is left out.
func (c *Call) onlyElement(i int) *tensor.Tensor {
	if c.Optional(i) == nil {
		return nil
	}
	c.oneElement(i)
	return c.In(i).Reshape()
}

// onlyScale is onlyElement for a scale that is required, in float32.
func (c *Call) onlyScale(i int) *tensor.Tensor {
	c.oneElement(i)
	return c.In(i).Reshape().Cast(tensor.Float32)
}

// lessZeroPoint returns x less its zero point, which may be nil, in float32.
func lessZeroPoint(x, zero *tensor.Tensor) *tensor.Tensor {
	if x = x.Cast(tensor.Float32); zero != nil {
		return x.Sub(zero.Cast(tensor.Float32))
	}
	return x
}

// dequantized returns the float32 numbers that x stands for.
func dequantized(x, scale, zero *tensor.Tensor) *tensor.Tensor {
	return lessZeroPoint(x, zero).Mul(scale.Cast(tensor.Float32))
}

// roundAndSaturate returns the integers that are nearest to x plus a zero point, which may be nil.
func roundAndSaturate(x, zero *tensor.Tensor, to tensor.DType) *tensor.Tensor {
	if x = x.Cast(tensor.Float32).Round(); zero != nil {
		x = x.Add(zero.Cast(tensor.Float32))
	}
	return x.Cast(to)
}

func dynamicQuantizeLinear(c *Call) []Value {
	y, scale, zero := quantizeByRange(c.In(0))
	return Tensors(y.Cast(tensor.Uint8), scale, zero.Cast(tensor.Uint8))
}

// quantizeByRange rounds x to the uint8s whose range is that of x and 0. They and their zero point are left in float32.
func quantizeByRange(x *tensor.Tensor) (y, scale, zero *tensor.Tensor) {
	lo, hi := tensor.Zeros(), tensor.Zeros()
	if x.Len() > 0 { // by rows first, which are done in parallel
		rows := x.Reshape(append([]int{1}, x.Shape()...)...)
		lo, hi = rows.Min(-1).Min().Minimum(lo), rows.Max(-1).Max().Maximum(hi)
	}
	scale = tensor.Where(hi.Equal(lo), tensor.Ones(), hi.Sub(lo).Div(tensor.Full(tensor.Float32, 255)))
	zero = lo.Div(scale).Neg().Round().Clamp(0, 255).StopGrad()
	return x.Div(scale).Round().Add(zero).Maximum(tensor.Zeros()).Minimum(tensor.Full(tensor.Float32, 255)).StopGrad(), scale, zero
}

func qlinearBinaryRow(name string, op func(a, b *tensor.Tensor) *tensor.Tensor) Row {
	return Row{Domain: Microsoft, Name: name, Since: 1, Inputs: 8, Run: func(c *Call) *tensor.Tensor {
		a, b := dequantized(c.eightBit(0), c.onlyScale(1), c.onlyElement(2)), dequantized(c.eightBit(3), c.onlyScale(4), c.onlyElement(5))
		return roundAndSaturate(op(a, b).Div(c.onlyScale(6)), c.onlyElement(7), c.In(0).DType())
	}}
}

func qlinearGlobalAveragePool(c *Call) *tensor.Tensor {
	x, first := c.eightBit(0), 2
	if x.Rank() < 3 {
		c.Failf("the input has the shape %v; it must have at least 3 axes", x.Shape())
	}
	if c.Flag("channels_last", false) {
		first = 1
	}
	axes, count := make([]int, x.Rank()-2), 1
	for i := range axes {
		axes[i] = first + i
		count *= x.Dim(first + i)
	}
	sums := lessZeroPoint(x, c.onlyElement(2)).Cast(tensor.Int32).SumKeep(axes...)
	scale := c.onlyScale(1).Div(c.onlyScale(3).MulScalar(float64(count)))
	return roundAndSaturate(dequantized(sums, scale, nil), c.onlyElement(4), x.DType())
}

// eightBit returns input i, which must be int8 or uint8.
func (c *Call) eightBit(i int) *tensor.Tensor {
	if dt := c.In(i).DType(); dt != tensor.Int8 && dt != tensor.Uint8 {
		c.Failf("input %d is %v; it must be int8 or uint8", i, dt)
	}
	return c.In(i)
}

// zeroPoint returns input i, which must have the type of what it is the zero point of. If it is left out, it is 0.
func (c *Call) zeroPoint(i int, of tensor.DType) *tensor.Tensor {
	zero := c.Optional(i)
	if zero == nil {
		return tensor.Full(of, 0)
	}
	if zero.DType() != of {
		c.Failf("input %d is %v, but is the zero point of %v", i, zero.DType(), of)
	}
	return zero
}
