package ops

import (
	"slices"

	"github.com/reprise/reprise/graph/ir"
	"github.com/reprise/reprise/tensor"
)

func init() {
	attrs := windowAttrs(Attrs{"group": Int})
	register(
		Row{Name: "ConvInteger", Since: 10, Inputs: 4, Attrs: attrs, Check: checkWindows, Run: func(c *Call) *tensor.Tensor {
			return c.integerConv(0, 2, 1, 3)
		}},
		Row{Name: "QLinearConv", Since: 10, Inputs: 9, Attrs: attrs, Check: checkWindows, Run: qlinearConv},
	)
}

func qlinearConv(c *Call) *tensor.Tensor {
	sums := c.integerConv(0, 2, 3, 5)
	sums = plusOptional(sums, c.spreadParameter(c.Optional(8), sums, 1, 0))
	scale := c.onlyScale(1).Mul(c.spreadParameter(c.In(4), sums, 1, 0)).Div(c.onlyScale(6))
	return roundAndSaturate(c.scaleSums(sums, scale), c.onlyElement(7), c.eightBit(7).DType())
}

// integerConv returns the int32 convolution of two inputs, each less its zero point. It is one convolution
// of floats, with more groups and outputs, so that each sum is short enough to be exact.
func (c *Call) integerConv(input, inputZero, weight, weightZero int) *tensor.Tensor {
	x, w, groups := c.eightBit(input), c.eightBit(weight), c.Int("group", 1)
	if x.Rank() < 3 || w.Rank() != x.Rank() || groups < 1 || w.Dim(0)%groups != 0 || x.Dim(1)%groups != 0 || x.Dim(1)/groups != w.Dim(1) {
		c.Failf("an input of shape %v does not fit a weight of shape %v in %d groups", x.Shape(), w.Shape(), groups)
	}
	c.zeroPoint(inputZero, x.DType())
	x, w = lessZeroPoint(x, c.onlyElement(inputZero)), lessZeroPoint(w, c.spreadParameter(c.zeroPoint(weightZero, w.DType()), w, 0, 0))
	batch, out, in, sizes, kernel := x.Dim(0), w.Dim(0), w.Dim(1), x.Shape()[2:], w.Shape()[2:]
	taps := ir.Shape(kernel).Len()
	if in*taps <= exactDifferences {
		return c.exactConv(x, w, groups)
	}
	most := max(exactDifferences/taps, 1)
	x = inRuns(x.Reshape(append([]int{batch, groups, in}, sizes...)...), 2, most)
	runs, length := x.Dim(2), x.Dim(3)
	w = inRuns(w.Reshape(groups, 1, out/groups, in, taps), 3, most).Permute(0, 3, 1, 2, 4, 5)
	copies := runsOf(taps, exactDifferences) // of a large kernel, each of which keeps some of its taps
	if copies > 1 {
		w = w.Mul(tensor.Arange(taps).Mod(tensor.Scalar(copies)).Equal(tensor.Arange(copies).Reshape(copies, 1, 1, 1)).Cast(tensor.Float32))
	}
	x, w = x.Reshape(append([]int{batch, groups * runs * length}, sizes...)...), w.Reshape(append([]int{runs * copies * out, length}, kernel...)...)
	y := c.exactConv(x, w, groups*runs)
	counts := y.Shape()[2:]
	return y.Reshape(append([]int{batch, groups, runs * copies, out / groups}, counts...)...).Sum(2).Reshape(append([]int{batch, out}, counts...)...)
}

// exactConv convolves floats that are whole numbers, and whose sums float32 holds.
func (c *Call) exactConv(x, w *tensor.Tensor, groups int) *tensor.Tensor {
	ws := windowsOver(c, x, kernelOf(w))
	if !slices.Equal(kernelOf(w), []int{3, 3}) || w.Dim(1) == 1 {
		return ws.convolve(x, w, nil, groups).Cast(tensor.Int32)
	}
	// A device may take such an image by Winograd's algorithm, which rounds. A volume is summed directly.
	ws = slices.Insert(ws, 0, windowAxis{size: 1, stride: 1, dilation: 1})
	return ws.convolve(x.Unsqueeze(2), w.Unsqueeze(2), nil, groups).Squeeze(2).Cast(tensor.Int32)
}
