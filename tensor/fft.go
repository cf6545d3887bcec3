package tensor

import (
	"math"
	"math/bits"

	"github.com/reprise/reprise/backend/hostmem"
	"github.com/reprise/reprise/internal/trace"
)

// The transform is Stockham's form of the Cooley–Tukey FFT. Each pass is a matmul
// by a small DFT matrix, and a multiplication by twiddle factors. A length with no
// small factor becomes a convolution, by Bluestein's algorithm. In between, signals
// are planar: float32 [2, outer, length, inner], with the real parts first. The
// axes keep their order, so that every pass reads and writes neighbouring elements.
const (
	fastRadix    = 32 // a pass takes the largest factor up to this
	maxRadix     = 64 // or failing that, a prime up to this
	maxFFTLength = 1 << 26
)

// FFT returns the discrete Fourier transform of complex numbers along an axis. It
// takes O(n log n) time for any length n up to 2²⁶, and is computed in float32.
//
// Complex numbers are floats with a last axis of two, for the real and imaginary
// parts. Here and in the other transforms, that axis is not counted: −1 is the one before it.
func (t *Tensor) FFT(axis int) *Tensor {
	o := begin("FFT", t)
	axis = o.signalAxis(axis)
	o.fftLength(t.Dim(axis))
	return t.transformed(axis, fft)
}

// IFFT undoes [Tensor.FFT]. It divides by the length.
func (t *Tensor) IFFT(axis int) *Tensor {
	o := begin("IFFT", t)
	axis = o.signalAxis(axis)
	o.fftLength(t.Dim(axis))
	return t.transformed(axis, ifft)
}

// RFFT returns the [Tensor.FFT] of n real numbers along an axis, as n/2 + 1 complex
// ones. The other frequencies are their conjugates.
func (t *Tensor) RFFT(axis int) *Tensor {
	o := begin("RFFT", t)
	o.Floats(o.x)
	axis = o.axis(axis)
	o.fftLength(t.Dim(axis))
	o.Shape(append(t.Shape(), 2))
	return t.Unsqueeze(-1).Pad(-1, 0, 1).transformed(axis, fft).Slice(axis, 0, t.Dim(axis)/2+1)
}

// IRFFT undoes [Tensor.RFFT], and returns n real numbers along an axis. It first
// cuts t, or pads it with zeros, to n/2 + 1 frequencies.
func (t *Tensor) IRFFT(axis, n int) *Tensor {
	o := begin("IRFFT", t)
	axis = o.signalAxis(axis)
	o.fftLength(n)
	// A frequency that stands for its conjugate too counts twice.
	x := t.Cast(Float32)
	x = x.Slice(axis, 0, min(x.Dim(axis), n/2+1))
	paired := x.Slice(axis, min(1, x.Dim(axis)), min((n+1)/2, x.Dim(axis)))
	x = x.Pad(axis, 0, n-x.Dim(axis)).Add(paired.Pad(axis, 1, n-1-paired.Dim(axis)))
	return x.transformed(axis, ifft).Select(-1, 0).Cast(t.DType())
}

// signalAxis checks that the first operand is complex, and returns one of its other axes.
func (o op) signalAxis(axis int) int {
	o.Floats(o.x)
	last := len(o.x.Shape) - 1
	if last < 1 || o.x.Shape[last] != 2 {
		o.Failf("complex numbers need a last axis of 2, for the real and imaginary parts; RFFT takes real ones")
	}
	return o.Axis(axis, last)
}

func (o op) fftLength(n int) {
	if n < 1 || n > maxFFTLength {
		o.Failf("the length is %d; it must be from 1 to %d", n, maxFFTLength)
	}
}

// transformed applies a function of planar signals along an axis of complex numbers.
func (t *Tensor) transformed(axis int, transform func(*Tensor) *Tensor) *Tensor {
	outer, n := 1, t.Dim(axis)
	for _, size := range t.Shape()[:axis] {
		outer *= size
	}
	if t.Len() == 0 {
		return t.Reshape(t.Shape()...)
	}
	x := t.Cast(Float32).Reshape(outer, n, -1, 2).Permute(3, 0, 1, 2)
	return transform(x).Permute(1, 2, 3, 0).Reshape(t.Shape()...).Cast(t.DType())
}

// ifft is the forward transform, with the real and imaginary parts exchanged on both sides.
func ifft(x *Tensor) *Tensor { return fft(x.Flip(0)).Flip(0).DivScalar(float64(x.Dim(2))) }

func fft(x *Tensor) *Tensor {
	outer, n, inner := x.Dim(1), x.Dim(2), x.Dim(3)
	r := radix(n)
	switch {
	case n == 1:
		return x
	case r == 1:
		return bluestein(x)
	}
	m := n / r
	// The matmul is the primitive, which mixed precision does not round.
	o := begin("FFT", dftMatrix(r), x.Reshape(2, outer, r, m*inner).Transpose(1, 2).Reshape(2*r, -1))
	y := o.end(o.x.MatMul(o.In[1])).Reshape(2, r, outer, m, inner).Permute(0, 2, 3, 1, 4).Reshape(x.Shape()...)
	if m == 1 {
		return y
	}
	twiddles := unitCircle(n, n, func(i int64) int64 { return -(i / int64(r)) * (i % int64(r)) })
	return fft(complexMul(y, twiddles).Reshape(2, outer, m, r*inner)).Reshape(x.Shape()...)
}

// radix returns the factor of n that the next pass takes, or 1 if all are too large.
func radix(n int) int {
	for r := fastRadix; r > 1; r-- {
		if n%r == 0 {
			return r
		}
	}
	for r := fastRadix + 1; r <= maxRadix; r++ {
		if n%r == 0 {
			return r
		}
	}
	return 1
}

// bluestein writes the transform as a circular convolution with a chirp, whose length is a power of two.
func bluestein(x *Tensor) *Tensor {
	n := x.Dim(2)
	size := 1 << bits.Len(uint(2*n-2))
	chirp := unitCircle(n, 2*n, func(i int64) int64 { return -i * i })
	conjugate := unitCircle(n, 2*n, func(i int64) int64 { return i * i })
	kernel := Concat(2, conjugate.Pad(2, 0, size-2*n+1), conjugate.Slice(2, 1, n).Flip(2))
	spectrum := fft(complexMul(x, chirp).Pad(2, 0, size-n))
	return complexMul(ifft(complexMul(spectrum, fft(kernel))).Slice(2, 0, n), chirp)
}

// dftMatrix returns the real [2n, 2n] matrix that transforms planar signals of length n.
func dftMatrix(n int) *Tensor {
	parts := unitCircle(n*n, n, func(i int64) int64 { return -(i / int64(n)) * (i % int64(n)) }).Reshape(2, n, n).Unbind(0)
	return Concat(0, Concat(1, parts[0], parts[1].Neg()), Concat(1, parts[1], parts[0]))
}

// unitCircle returns a planar signal [2, 1, n, 1], whose element i is exp(2πj · step(i) / steps).
func unitCircle(n, steps int, step func(i int64) int64) *Tensor {
	values, err := hostmem.Make[float32](2 * n)
	trace.Must("FFT", err)
	for i := range n {
		k := step(int64(i)) % int64(steps)
		sin, cos := math.Sincos(2 * math.Pi * float64(k) / float64(steps))
		if 4*k%int64(steps) == 0 { // quarter turns are exact
			sin, cos = math.Round(sin), math.Round(cos)
		}
		values[i], values[n+i] = float32(cos), float32(sin)
	}
	return From(values, 2, 1, n, 1)
}

// complexMul multiplies planar signals, which broadcast together.
func complexMul(x, w *Tensor) *Tensor {
	re, im := w.Slice(0, 0, 1), w.Slice(0, 1, 2)
	return x.Mul(re).Add(x.Flip(0).Mul(Concat(0, im.Neg(), im)))
}
