package ir

// Convolution is the geometry of a Convolve or a ConvolveGrad. Its input is
// [Batch, Groups·In, height, width], its weights [Groups·Out, In, kernel height, kernel width],
// and its output [Batch, Groups·Out, rows of windows, columns of windows].
type Convolution struct {
	Batch, Groups int
	In, Out       int // channels in each group
	Rows, Cols    ConvolutionAxis

	// Grad says that the weights' gradient is computed from the output's, and not the output from the weights.
	Grad bool
}

// ConvolutionAxis is how windows lie along one spatial axis. Tap i of window j reads
// position j·Stride + i·Dilation − Padding, which is zero if it is outside the input.
type ConvolutionAxis struct {
	Length, Windows, Taps     int
	Stride, Dilation, Padding int
}

// Span returns the positions that so many neighbouring windows cover.
func (a ConvolutionAxis) Span(windows int) int {
	return (windows-1)*a.Stride + (a.Taps-1)*a.Dilation + 1
}

// Shapes returns those of the input, the weights and the output.
func (c Convolution) Shapes() (input, weights, output Shape) {
	return Shape{c.Batch, c.Groups * c.In, c.Rows.Length, c.Cols.Length},
		Shape{c.Groups * c.Out, c.In, c.Rows.Taps, c.Cols.Taps},
		Shape{c.Batch, c.Groups * c.Out, c.Rows.Windows, c.Cols.Windows}
}

// NewConvolution returns the Convolve of weights and an input or, if c.Grad is set,
// the ConvolveGrad of the output's gradient and the input.
func NewConvolution(c Convolution, first, input *Node) *Node {
	op := Convolve
	_, weights, shape := c.Shapes()
	if c.Grad {
		op, shape = ConvolveGrad, weights
	}
	return New(op, Float32, shape, []*Node{first, input},
		c.Rows.Stride, c.Rows.Dilation, c.Rows.Padding, c.Cols.Stride, c.Cols.Dilation, c.Cols.Padding)
}

// IsConvolution reports whether n is a Convolve or a ConvolveGrad.
func (n *Node) IsConvolution() bool { return n.Op == Convolve || n.Op == ConvolveGrad }

// Convolution returns the geometry of a Convolve or a ConvolveGrad.
func (n *Node) Convolution() Convolution {
	weights, input, output := n.In[0].Shape, n.In[1].Shape, n.Shape
	if n.Op == ConvolveGrad {
		weights, output = output, weights
	}
	axis := func(i int, settings []int) ConvolutionAxis {
		return ConvolutionAxis{input[i], output[i], weights[i], settings[0], settings[1], settings[2]}
	}
	groups := input[1] / weights[1]
	return Convolution{
		Batch: input[0], Groups: groups, In: weights[1], Out: weights[0] / groups,
		Rows: axis(2, n.Ints), Cols: axis(3, n.Ints[3:]), Grad: n.Op == ConvolveGrad,
	}
}

func (n *Node) validConvolution() bool {
	for _, m := range []*Node{n, n.In[0], n.In[1]} {
		if len(m.Shape) != 4 || m.Len() == 0 || m.DType != Float32 {
			return false
		}
	}
	weights, output := n.In[0].Shape, n.Shape
	if n.Op == ConvolveGrad {
		weights, output = output, weights
	}
	if n.In[1].Shape[1] < weights[1] {
		return false
	}
	x, w, y := n.Convolution().Shapes()
	return x.Equal(n.In[1].Shape) && w.Equal(weights) && y.Equal(output)
}
