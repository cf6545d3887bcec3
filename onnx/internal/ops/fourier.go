package ops

import "github.com/reprise/reprise/tensor"

func init() {
	register(
		Row{Name: "DFT", Since: 17, Inputs: 2, Host: []int{1}, Attrs: Attrs{"axis": Int, "inverse": Int, "onesided": Int},
			Run: func(c *Call) *tensor.Tensor { return dft(c, c.Int("axis", 1)) }},
		Row{Name: "DFT", Since: 20, Inputs: 3, Host: []int{1, 2}, Attrs: Attrs{"inverse": Int, "onesided": Int},
			Run: func(c *Call) *tensor.Tensor { return dft(c, c.hostIntOr(2, -2)) }},
		Row{Name: "STFT", Since: 17, Inputs: 4, Host: []int{1, 3}, Attrs: Attrs{"onesided": Int}, Run: stft},
	)
}

func dft(c *Call, axis int) *tensor.Tensor {
	x, inverse, onesided := c.In(0), c.Flag("inverse", false), c.Flag("onesided", false)
	if axis = c.Axis(axis, x.Rank()); axis == x.Rank()-1 {
		c.Failf("the last axis holds the parts of each number, and cannot be transformed")
	}
	if inverse && onesided {
		return c.asComplex(x).IRFFT(axis, c.hostIntOr(1, 2*(x.Dim(axis)-1))).Unsqueeze(-1)
	}
	x = c.cropOrPad(x, "constant", axis, 0, c.hostIntOr(1, x.Dim(axis))-x.Dim(axis))
	if inverse {
		return c.asComplex(x).IFFT(axis)
	}
	return c.spectrum(x, axis, onesided)
}

func stft(c *Call) *tensor.Tensor {
	x, window := c.In(0), c.Optional(2)
	if x.Rank() == 2 { // PyTorch exports a real signal without its last axis
		x = x.Unsqueeze(-1)
	}
	if x.Rank() != 3 {
		c.Failf("the signal is %v; it must be [batch, length, 1 or 2]", x.Shape())
	}
	length := x.Dim(1)
	if window != nil {
		length = window.Len()
	}
	frames := x.Unfold(1, c.hostIntOr(3, length), c.HostInt(1))
	if window != nil {
		if window.Rank() != 1 || length != frames.Dim(-1) {
			c.Failf("the window is %v; it must be as long as a frame, %d", window.Shape(), frames.Dim(-1))
		}
		frames = frames.Cast(tensor.Float32).Mul(window.Cast(tensor.Float32))
	}
	return c.spectrum(frames.Transpose(2, 3), 2, c.Flag("onesided", true)).Cast(x.DType())
}

// spectrum returns the forward transform of real or complex numbers.
func (c *Call) spectrum(x *tensor.Tensor, axis int, onesided bool) *tensor.Tensor {
	y := c.asComplex(x).FFT(axis)
	if onesided {
		y = y.Slice(axis, 0, y.Dim(axis)/2+1)
	}
	return y
}

// asComplex gives imaginary parts to numbers that have none.
func (c *Call) asComplex(x *tensor.Tensor) *tensor.Tensor {
	if parts := x.Dim(-1); parts != 1 && parts != 2 {
		c.Failf("the last axis has size %d; it must be 1 for real numbers, or 2 for complex ones", parts)
	}
	return x.Pad(-1, 0, 2-x.Dim(-1))
}

// hostIntOr is HostInt, with a default for an input that is left out.
func (c *Call) hostIntOr(i, otherwise int) int {
	if c.Optional(i) == nil {
		return otherwise
	}
	return c.HostInt(i)
}
