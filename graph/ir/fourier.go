package ir

import "math/bits"

// Transform is a discrete Fourier transform along the second axis of Float32 signals
// [outer, positions, inner, parts]. Complex numbers have two parts, and real ones have one.
type Transform struct {
	Length  int
	Inverse bool // it divides by the length
	Real    bool // the signal is real, and its spectrum is cut to Length/2 + 1 frequencies
}

// Shapes returns those of the operand and the result.
func (t Transform) Shapes(outer, inner int) (from, to Shape) {
	from, to = Shape{outer, t.Length, inner, 2}, Shape{outer, t.Length, inner, 2}
	if t.Real {
		from[3], to[1] = 1, t.Length/2+1
	}
	if t.Inverse {
		return to, from
	}
	return from, to
}

// NewFourier returns the Fourier of x, whose inner axis has size 1.
func NewFourier(t Transform, x *Node) *Node {
	_, shape := t.Shapes(x.Shape[0], 1)
	return x.derive(Fourier, shape, t.Length, Flag(t.Inverse), Flag(t.Real))
}

// Transform returns what a Fourier computes.
func (n *Node) Transform() Transform { return Transform{n.Ints[0], n.Ints[1] == 1, n.Ints[2] == 1} }

func (n *Node) validFourier() bool {
	if len(n.Shape) != 4 || n.DType != Float32 {
		return false
	}
	from, to := n.Transform().Shapes(n.Shape[0], 1)
	return from.Equal(n.In[0].Shape) && to.Equal(n.Shape)
}

// Circle returns constants [2, 1, n, 1], which are the real and imaginary parts of exp(2πj · step(i) / steps).
type Circle func(n, steps int, step func(i int64) int64) *Node

// Define returns the transform of x in primitives.
//
// It is Stockham's form of the Cooley–Tukey FFT. Each pass is a matmul by a small DFT
// matrix, and a multiplication by twiddle factors. A length with no small factor becomes
// a convolution, by Bluestein's algorithm. In between, signals are planar: [2, outer, length, inner].
// The axes keep their order, so that every pass reads and writes neighbouring elements.
func (t Transform) Define(x *Node, c Circle) *Node {
	transform := c.fft
	if t.Inverse {
		transform = c.ifft
	}
	return t.ByComplex(x, func(z *Node) *Node { return transform(z.Permute(3, 0, 1, 2)).Permute(1, 2, 3, 0) }).sealed(1)
}

// ByComplex returns the transform of x, given the complex one of the same length and direction.
func (t Transform) ByComplex(x *Node, transform func(*Node) *Node) *Node {
	n := t.Length
	_, shape := t.Shapes(x.Shape[0], x.Shape[2])
	if t.Real && t.Inverse { // a frequency that stands for its conjugate too counts twice
		paired := x.Slice(1, min(1, n/2), 1, (n-1)/2)
		x = Apply(Add, x.Placed(1, 0, n), paired.Placed(1, 1, n))
	}
	return transform(x.Placed(3, 0, 2)).Slice(1, 0, 1, shape[1]).Slice(3, 0, 1, shape[3])
}

// exchanged swaps the real and imaginary parts of planar signals.
func exchanged(x *Node) *Node { return x.Slice(0, 1, -1, 2) }

func (c Circle) ifft(x *Node) *Node {
	return Apply(Div, exchanged(c.fft(exchanged(x))), x.Like(float64(x.Shape[2])))
}

func (c Circle) fft(x *Node) *Node {
	outer, n, inner := x.Shape[1], x.Shape[2], x.Shape[3]
	r := radix(n)
	switch {
	case n == 1:
		return x
	case r == 1:
		return c.bluestein(x)
	}
	m := n / r
	y := c.matrix(r).MatMul(x.Reshape(2, outer, r, m*inner).Swap(1, 2).Reshape(2*r, outer*m*inner))
	y = y.Reshape(2, r, outer, m, inner).Permute(0, 2, 3, 1, 4).Reshape(x.Shape...)
	if m == 1 {
		return y
	}
	twiddles := c(n, n, func(i int64) int64 { return -(i / int64(r)) * (i % int64(r)) })
	return c.fft(complexMul(y, twiddles).Reshape(2, outer, m, r*inner)).Reshape(x.Shape...)
}

// radix returns the factor of n that the next pass takes, or 1 if all are too large.
func radix(n int) int {
	const fast, most = 32, 64 // the largest factor up to fast, or failing that a prime up to most
	for r := fast; r > 1; r-- {
		if n%r == 0 {
			return r
		}
	}
	for r := fast + 1; r <= most; r++ {
		if n%r == 0 {
			return r
		}
	}
	return 1
}

// bluestein writes the transform as a circular convolution with a chirp, whose length is a power of two.
func (c Circle) bluestein(x *Node) *Node {
	n := x.Shape[2]
	size := 1 << bits.Len(uint(2*n-2))
	chirp := c(n, 2*n, func(i int64) int64 { return -i * i })
	conjugate := c(n, 2*n, func(i int64) int64 { return i * i })
	kernel := conjugate.Pad(2, 0, size-2*n+1).Concat(2, conjugate.Slice(2, n-1, -1, n-1))
	spectrum := c.fft(complexMul(x, chirp).Pad(2, 0, size-n))
	return complexMul(c.ifft(complexMul(spectrum, c.fft(kernel))).Slice(2, 0, 1, n), chirp)
}

// matrix returns the real [2n, 2n] matrix that transforms planar signals of length n.
func (c Circle) matrix(n int) *Node {
	parts := c(n*n, n, func(i int64) int64 { return -(i / int64(n)) * (i % int64(n)) })
	re, im := parts.Slice(0, 0, 1, 1).Reshape(n, n), parts.Slice(0, 1, 1, 1).Reshape(n, n)
	return re.Concat(1, Apply(Neg, im)).Concat(0, im.Concat(1, re))
}

// complexMul multiplies planar signals x by w, which broadcasts to them.
func complexMul(x, w *Node) *Node {
	re, im := w.Slice(0, 0, 1, 1), w.Slice(0, 1, 1, 1)
	straight := Apply(Mul, x, re.Broadcast(x.Shape))
	return Apply(Add, straight, Apply(Mul, exchanged(x), Apply(Neg, im).Concat(0, im).Broadcast(x.Shape)))
}
